"""Fixed point: its cost, its instructions, and its safety."""
