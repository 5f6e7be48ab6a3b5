"""Measuring a trained controller, always through its compiled C."""
