"""Robots that pick orders on a floor graph. Times are seconds since midnight at the start of day 1."""
