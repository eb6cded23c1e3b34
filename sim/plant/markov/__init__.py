"""The hidden Markov model: regimes that nobody sees, each with its own distribution of a day's amount."""
