"""The training methods, and the parts that they share."""
