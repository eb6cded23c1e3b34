"""The parts of the report: those common to every model, and a module per stage."""
