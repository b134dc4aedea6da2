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
    hour = np.tile(sound(60 * voices.SAMPLE_RATE), 60).astype(np.float32)
    jobs = (
        ("A day of 16 channels in 144 windows", make_record(day, RATE), {"every": 600}, 3),
        ("An hour of sound into 3 sources", make_record(hour, voices.SAMPLE_RATE), {}, 2),
        ("1,000,000 × 2 into 3 sources", make_record(smooth(1_000_000)), {"sources": 3}, 0.05),
    )
    for name, record, options, aim in jobs:
        action = partial(separate, record, device=device, **options)
        ran_on = action().summary.diagnostics.device
        print_row(name, ran_on, seconds(action), aim)
