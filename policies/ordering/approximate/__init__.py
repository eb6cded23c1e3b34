"""Approximate dynamic programming for the shop: the parts of the `adp` controller."""
