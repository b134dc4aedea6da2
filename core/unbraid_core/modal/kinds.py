"""The kind of a source that is no peak. Only `identify` says that something is a mode."""

from unbraid_core.types.result import Kind


def broad_kind(length_scale: float, resonant: bool = False) -> Kind:
    """`length_scale` is in samples. A wide resonance is coloured noise, however slow."""
    return "smooth" if length_scale > 1 and not resonant else "broadband"
