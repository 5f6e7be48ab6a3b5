"""How near the default method comes to the optimum."""
