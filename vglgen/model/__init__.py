"""Declaring a plant and its costs: the `Model`, loading its file, and the checks at load."""
