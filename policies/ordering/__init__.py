"""Controllers that decide how much a shop orders tonight."""
