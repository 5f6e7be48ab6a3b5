"""From CasADi expressions to C. Knows nothing of control."""
