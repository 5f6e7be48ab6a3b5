"""The one judge of a controller. It tries to break it, and shares nothing with training."""
