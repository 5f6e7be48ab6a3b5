"""Plots and the HTML report. Nothing here measures anything."""
