"""Learning the rate of demand while trading: the parts of the `bandit` controller."""
