"""The stated limits, well above real use."""

from unbraid_core.errors import TooLarge

FEWEST_SAMPLES = 32
MOST_CHANNELS = 256
MOST_SOURCES = 64
MOST_VALUES = 100_000_000
MOST_UPLOAD_BYTES = 10**9
MOST_JSON_BYTES = 64 * 10**6


def check_values(values: int) -> None:
    """Refuse an array by its declared size, before its memory is spent."""
    if values > MOST_VALUES:
        raise TooLarge(
            f"The record has {values:,} values and the limit is {MOST_VALUES:,}. "
            "Send fewer channels or a shorter stretch."
        )


def most_sources(samples: int, with_arrays: bool) -> int:
    """How many sources a result may hold: each has a mean and a variance per sample."""
    return min(MOST_SOURCES, MOST_VALUES // (2 * samples)) if with_arrays else MOST_SOURCES
