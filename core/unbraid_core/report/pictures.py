"""A table of numbers as a PNG image inside the page."""

import io
from base64 import b64encode

import numpy as np
from PIL import Image

# From pale to dark, so that it prints. Each is red, green and blue.
COLOURS = np.array([(244, 246, 249), (181, 208, 242), (28, 95, 184), (10, 20, 50)])
SHADES = 32


def shaded(values: np.ndarray) -> str:
    """The address of an image with a pixel for each value from 0 to 1, the first row on top."""
    image = Image.fromarray(np.rint((SHADES - 1) * np.nan_to_num(values)).astype(np.uint8))
    stops = np.linspace(0, SHADES - 1, len(COLOURS))
    palette = np.stack([np.interp(range(SHADES), stops, part) for part in COLOURS.T], 1)
    image.putpalette(palette.astype(np.uint8).tobytes())
    image.save(buffer := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
