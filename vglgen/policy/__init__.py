"""Networks, the greedy laws that read them, and the trained controller with its file."""
