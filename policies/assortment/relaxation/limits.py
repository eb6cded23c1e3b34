"""The size of season that the relaxation is solved for. Apart, so that asking loads no optimiser."""

MAX_PERIODS = 120
