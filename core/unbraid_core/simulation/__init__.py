"""Simulated records with known answers, for the demo, the tests, the benchmarks and training.

`structures` are well behaved. `field` is as unkind as real records are.
"""

from unbraid_core.simulation.structures import Structure, building, vibrate

__all__ = ["Structure", "building", "vibrate"]
