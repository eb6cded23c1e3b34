"""A season of releases, in which a few products out of many are shown and their appeal is learned from sales."""
