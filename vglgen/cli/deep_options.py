"""The options of the deep RL methods."""


def deep_options() -> None:
    """Only its signature is used."""
