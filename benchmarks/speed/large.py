"""Three large jobs through `core`, beside the seconds that we aim at on an H100."""

from functools import partial

import numpy as np

from benchmarks.speed.fits import RATE, smooth, sound, tall
from benchmarks.speed.measuring import print_header, print_row, seconds
from unbraid_core import make_record, separate
from unbraid_core.simulation import voices


def run(device: str) -> None:
    print_header(f"Large jobs on {device}", "Job", "Ran on", "Seconds", "Aim")
    day = np.tile(tall(360_000), 12)
    # An hour is more than one job may hold, so it gets four jobs and each a quarter of 2 s.
    quarter = np.tile(sound(60 * voices.SAMPLE_RATE), 15).astype(np.float32)
    jobs = (
        ("A day of 16 channels in 144 windows", make_record(day, RATE), {"every": 600}, 3),
        ("15 minutes of sound", make_record(quarter, voices.SAMPLE_RATE), {"sources": 3}, 0.5),
        ("1,000,000 × 2 into 3 sources", make_record(smooth(1_000_000)), {"sources": 3}, 0.05),
    )
    for name, record, options, aim in jobs:
        action = partial(separate, record, device=device, **options)
        ran_on = action().summary.diagnostics.device  # which also warms it up
        print_row(name, ran_on, seconds(action), aim)
