"""Users' tables, and the models fitted to them."""
