"""Say which damping ratios are rough, and why."""

import math
from collections import defaultdict

from unbraid_core.modal.identify import Peak
from unbraid_core.types.result import Notice

ROUGH = 0.3  # a damping ratio's standard deviation, as a share of its value
CAUSES = {
    "short_record": "the record spans few of their decay times. Four times the length halves that.",
    "uneven_load": "the load comes in bursts, or the frequency moves. Send a steadier stretch.",
    "weak_mode": "they hardly stand out from the noise or from their neighbours. Add a sensor "
    "where they move most, or send a longer record.",
}


def damping_warnings(modes: list[Peak], samples: int, sample_rate: float) -> list[Notice]:
    rough = defaultdict(list)
    for mode in sorted(modes, key=lambda mode: mode.frequency):
        if mode.rate_sd > ROUGH * mode.rate:
            hertz = mode.natural_frequency * sample_rate / math.tau
            rough[_cause(mode, samples)].append(f"{hertz:.4g}")
    return [
        Notice(
            code=code,
            message=f"The damping of the modes at {', '.join(places)} is uncertain by more than "
            f"{ROUGH:.0%}: {CAUSES[code]}",
        )
        for code, places in rough.items()
    ]


def _cause(mode: Peak, samples: int) -> str:
    # Without any noise, the relative error is one over the root of the decay times in the record.
    if (mode.rate * samples) ** -0.5 > mode.rate_sd / mode.rate / 2 or mode.rate * samples < 10:
        return "short_record"
    return "uneven_load" if mode.scatter > 2 else "weak_mode"
