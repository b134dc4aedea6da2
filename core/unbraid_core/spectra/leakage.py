"""How a record's finite length widens a spectral peak."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

LINE = 2.7  # the half-width of a steady line, in radians per record


@dataclass(frozen=True)
class Leakage:
    """A peak is widened by `width`, with skirts that end at `skirt`, in radians per sample."""

    width: float | Tensor
    skirt: float


def half_width(decay_rate: Any, leakage_width: Any) -> Any:
    """A record's length adds to a wide peak's width, and sets that of a line."""
    return (decay_rate * (decay_rate + 2 * leakage_width) + (LINE * leakage_width) ** 2) ** 0.5
