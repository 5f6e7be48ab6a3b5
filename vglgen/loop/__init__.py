"""The closed loop: the plant, the controller's stages, and running the two together."""
