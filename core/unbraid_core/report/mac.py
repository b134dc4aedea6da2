"""MAC matrices: the modes against each other, and against reference modes."""

from dataclasses import dataclass

import numpy as np

from unbraid_core.modal.shapes import mac
from unbraid_core.report import pictures
from unbraid_core.report.charts import Axis, Chart
from unbraid_core.types.result import Source, Summary

MOST_NUMBERED = 12  # columns: more would not fit on a phone
MOST_LABELS = 12


@dataclass(frozen=True)
class Matrix:
    title: str
    rows: list[str]
    columns: list[str]
    values: np.ndarray

    def chart(self) -> Chart | None:
        """A picture, where there are too many cells to write a number in each."""
        if len(self.columns) <= MOST_NUMBERED and len(self.rows) <= 2 * MOST_NUMBERED:
            return None
        picture = pictures.shaded(self.values[::-1])
        return Chart(self.title, _axis(self.columns), _axis(self.rows), picture)


def auto(summary: Summary) -> Matrix | None:
    """None where it says nothing: for one mode, or one channel, on which all shapes are alike."""
    modes = _modes(summary)
    if len(modes) < 2 or len(summary.diagnostics.channels) < 2:
        return None
    shapes = np.array([complex_shape(summary.sources[index]) for index in modes])
    names = list(map(str, modes))
    return Matrix("AutoMAC", names, names, mac(shapes, shapes))


def against_references(summary: Summary) -> Matrix | None:
    if not summary.pairing or not (modes := _modes(summary)):
        return None
    values = np.array([pair.macs for pair in summary.pairing], float)[:, modes]
    rows = [f"r{index}" for index in range(len(values))]
    return Matrix("MAC against the reference modes", rows, list(map(str, modes)), values)


def complex_shape(mode: Source) -> np.ndarray:
    return np.array(mode.shape) * np.exp(1j * np.array(mode.phases or 0))


def _modes(summary: Summary) -> list[int]:
    return [index for index, each in enumerate(summary.sources) if each.kind == "mode"]


def _axis(names: list[str]) -> Axis:
    labels = list(enumerate(names))[:: -(-len(names) // MOST_LABELS)]
    return Axis(-0.5, len(names) - 0.5, named=labels)
