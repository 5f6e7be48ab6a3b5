"""The options of the thesis's methods."""


def thesis_options() -> None:
    """Only its signature is used."""
