"""A plant that books shifts for an intake which swings between hidden regimes."""
