"""Controllers that decide how many shifts to book."""
