"""The shop as a Markov decision process, for the `dp` controller."""
