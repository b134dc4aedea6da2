"""Find and repair what loggers and the field do to a record. `clean.py` gives the order."""
