"""Declaring a plant and its costs, and turning the declaration into discrete steps."""
