"""The deep RL methods on Gymnasium's own environments, and beside Stable-Baselines3."""
