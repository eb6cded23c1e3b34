"""From the `[warehouse]` table to a model, and what a study says of it."""
