"""Preview, levels and dead time, against optima that are worked out apart from vglgen."""
