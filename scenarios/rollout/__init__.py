"""From a finished run to tonight's decisions, and to rules for other systems."""
