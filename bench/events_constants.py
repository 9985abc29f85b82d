"""What the queries of events.py and events_numba.py have in common."""

BINS = 100
ENERGIES, MOMENTA, TAGS = (0.0, 200.0), (15.0, 40.0), (0.0, 1.0)
TOP_MASS = 172.5
