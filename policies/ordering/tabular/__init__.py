"""Learning a look-up table for a small shop: by Q-learning, or by ADP with a value for each state."""
