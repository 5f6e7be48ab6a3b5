"""Training throughput beside JAX, and the time and memory of every command."""
