"""From the `[season]` table and its files to a model, and from results to evidence."""
