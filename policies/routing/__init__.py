"""Controllers that decide the way that a robot takes through its stops."""
