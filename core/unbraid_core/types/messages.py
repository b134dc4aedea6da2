"""Users' text, made short enough for an error or a warning."""

from collections.abc import Iterable

import numpy as np


def quote(name: object) -> str:
    """Text from a file, short enough for a message."""
    text = str(name)
    return repr(text if len(text) <= 50 else f"{text[:24]}…{text[-24:]}")


def listing(items: Iterable[str], room: int = 400) -> str:
    """As many items as fit, so that a message stays short however large the file."""
    every = list(items)
    shown = int(np.searchsorted(np.cumsum([len(item) + 2 for item in every]), room)) or 1
    more = f" and {len(every) - shown} more" if len(every) > shown else ""
    return ", ".join(every[:shown]) + more
