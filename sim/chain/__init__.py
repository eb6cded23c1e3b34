"""The other stages on one clock, joined through their ports."""
