"""Writing a controller as C, and checking that C."""
