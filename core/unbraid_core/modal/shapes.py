"""Mode shapes, as complex rows over the channels."""

import numpy as np


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Each row at unit length. NaN stays NaN, and a row of zeros stays zero."""
    lengths = np.hypot.reduce(np.fmax(np.abs(rows), 0), axis=-1, keepdims=True, initial=0)
    return rows / np.where(lengths > 0, lengths, 1)


def mac(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The modal assurance criterion of each row of `first` with each row of `second`.

    A NaN is a channel that was not measured, and is left out of both shapes.
    """
    has_first, has_second = (np.isfinite(rows).astype(float) for rows in (first, second))
    first, second = (np.where(np.isfinite(rows), unit_rows(rows), 0) for rows in (first, second))
    lengths = (np.abs(first) ** 2 @ has_second.T) * (has_first @ np.abs(second.T) ** 2)
    return (np.abs(first @ second.conj().T) ** 2 / lengths.clip(1e-300)).clip(0, 1)


def mpc(rows: np.ndarray) -> np.ndarray:
    """Modal phase collinearity: 1 for a real shape, and 0 for one that moves in a circle."""
    return np.abs((unit_rows(rows) ** 2).sum(-1)) ** 2


def signed(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Signed amplitudes, and phases within a quarter turn, so that a real shape has no phases."""
    sides = np.where(rows.real < 0, -1, 1)
    return sides * np.abs(rows), np.angle(sides * rows + 0.0) + 0.0
