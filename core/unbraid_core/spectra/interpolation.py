"""Band-limited interpolation."""

import numpy as np
from scipy import fft, ndimage

OVERSAMPLING = 4


def interpolated(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A signal between its samples: by the cosine transform to a finer grid, then by a spline."""
    fine = fft.idct(OVERSAMPLING * fft.dct(values), n=OVERSAMPLING * len(values))
    places = OVERSAMPLING * (positions + 0.5) - 0.5
    return ndimage.map_coordinates(fine, places[None], order=3, mode="reflect")
