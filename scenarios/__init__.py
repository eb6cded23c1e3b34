"""Scenario files, users' data, and the studies that run them."""
