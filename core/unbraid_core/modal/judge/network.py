"""One small calibrated model says what each fitted pole is.

It is a network with one hidden layer. `python -m benchmarks.judge` trains it on simulated records
alone, and writes weights.json.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import orjson
from scipy.special import softmax

from unbraid_core.modal.judge.features import Features

FILE = Path(__file__).with_name("weights.json")
NEITHER, MODE, LINE = range(3)  # a bump or a satellite; a resonance; a machine's line
# A feature further than this many standard deviations from the simulator's mean says no more.
FURTHEST = 4.0


@dataclass(frozen=True)
class Judge:
    """`means` and `scales` standardise the features `names`. A layer's last row is its bias."""

    names: list[str]
    means: np.ndarray
    scales: np.ndarray
    hidden: np.ndarray
    output: np.ndarray

    def standardised(self, features: Features) -> np.ndarray:
        values = np.stack([features[name] for name in self.names], 1)
        return np.nan_to_num((values - self.means) / self.scales).clip(-FURTHEST, FURTHEST)

    def chances(self, features: Features, mode_odds: np.ndarray | float = 0.0) -> np.ndarray:
        """(poles, 3). `mode_odds` is what else is known in favour of a mode, in nats."""
        inner = np.tanh(self.standardised(features) @ self.hidden[:-1] + self.hidden[-1])
        logits = inner @ self.output[:-1] + self.output[-1]
        logits[:, MODE] += mode_odds
        return softmax(logits, 1)

    def save(self) -> None:
        parts = {name: np.round(x, 3).tolist() for name, x in vars(self).items() if name != "names"}
        FILE.write_bytes(orjson.dumps({"names": self.names} | parts) + b"\n")


@cache
def trained_judge() -> Judge:
    parts = orjson.loads(FILE.read_bytes())
    return Judge(parts.pop("names"), **{name: np.array(each) for name, each in parts.items()})
