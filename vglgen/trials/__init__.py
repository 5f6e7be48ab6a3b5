"""Sweeps: Optuna chooses and records the trials, and a pool of processes or Dask runs them."""
