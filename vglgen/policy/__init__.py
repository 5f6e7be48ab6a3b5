"""Networks, and the greedy laws that read them."""
