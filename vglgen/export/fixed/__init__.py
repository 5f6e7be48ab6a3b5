"""The controller in fixed point."""
