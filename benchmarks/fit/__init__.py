"""How well, how honestly and how fast `vglgen fit` identifies a plant."""
