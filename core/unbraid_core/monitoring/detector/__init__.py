"""The statistical test of whether one record is like the healthy ones. `compare` is its entry."""
