"""Closed-loop runs, compiled and in CasADi, and the baselines to judge them by."""
