"""A chain: its stages resolved together, and what is shown of them."""
