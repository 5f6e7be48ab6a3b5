"""What can be worked out without learning: scales, steady states, regulators, margins."""
