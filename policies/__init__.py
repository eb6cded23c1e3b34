"""Controllers, in a folder per decision, and the algorithms that they share."""
