"""A shop that orders at 18:00, takes deliveries at 06:00 and serves customers from 08:00."""
