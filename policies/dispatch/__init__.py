"""Controllers that decide which orders a free robot takes together."""
