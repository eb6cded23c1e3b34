"""Products fitted to one history: many at once, the error of their fits, and the backtest."""
