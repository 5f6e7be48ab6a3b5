"""Formulas in 32-bit integers. docs/fixed-point.md explains the method."""
