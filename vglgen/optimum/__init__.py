"""Optimal trajectories by IPOPT: the yardstick for a controller."""
