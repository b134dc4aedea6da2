"""Modal identification: which peaks of a record are a structure's resonances. Needs no torch."""
