"""Prepare, evaluate, store and compare the policies of a scenario."""
