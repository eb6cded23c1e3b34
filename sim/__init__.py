"""The simulated world: parameters, SimPy processes, random streams and the cost ledger. It knows no policy."""
