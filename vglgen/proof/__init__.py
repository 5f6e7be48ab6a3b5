"""Proving the closed loop from every start, by following sets of starts. See docs/proofs.md."""
