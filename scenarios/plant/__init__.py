"""From a scenario to a plant, and from a simulated plant to its evidence."""
