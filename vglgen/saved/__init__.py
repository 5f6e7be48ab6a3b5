"""The trained controller, and its `.vgl` file."""
