"""The one interface of every method: a `Task` in, a `Separation` out."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from unbraid_core.progress import Progress
from unbraid_core.types.result import Candidate, Kind, Loss, Notice, Reading
from unbraid_core.types.spec import Spec


@dataclass(frozen=True)
class Task:
    """`signals` is (channels, samples) float32 on the device to work on, NaN where missing.

    They are cleaned: each channel has zero mean and unit variance, and dead and doubled ones are
    left out. With `fitted`, they are scaled as the fitted record was, and the method applies
    those parameters without fitting. Torch's generators are already seeded.
    """

    signals: Tensor
    channels: tuple[str, ...]
    sample_rate: float  # 1 where time is in samples
    labels: Tensor | None
    spec: Spec
    progress: Progress
    most_sources: int
    with_arrays: bool = True  # False: a method may leave out means and variances
    fitted: dict[str, np.ndarray] | None = None
    expected_frequencies: tuple[float, ...] = ()  # Hz: where to look first
    needs_modes: bool = False  # True: read the record as modes, even if another reading fits
    # Spikes that the channels saw together are left in, since they may be a source.
    has_shared_spikes: bool = False
    # Cycles per sample. Under 0.5 where all channels are slow: what lies above was not measured.
    highest_frequency: float = 0.5


@dataclass(frozen=True)
class Found:
    """One source, with times in samples and frequencies in cycles per sample."""

    kind: Kind = "component"
    prior: str | None = None
    length_scale: float | None = None
    frequency: float | None = None
    frequency_sd: float | None = None
    damping_ratio: float | None = None
    damping_ratio_sd: float | None = None
    explained_variance: float | None = None  # left out, it follows from the loadings
    confidence: float | None = None
    # At each of the task's channels, as a share of the length of the source's mixing column.
    shape_sd: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Separation:
    """A method's answer, in the units of `Task.signals` and in any order and sign.

    `means` and `variances` are (sources, samples), for sources of unit prior variance.
    `mixing` is (channels, sources), complex where shapes are, and None for a nonlinear model,
    which must always give its means. `parameters` comes back as `Task.fitted`.
    """

    sources: list[Found]
    parameters: dict[str, np.ndarray]
    means: Tensor | None = None
    variances: Tensor | None = None
    mixing: Tensor | None = None
    offsets: Tensor | None = None
    noise_variances: Tensor | None = None
    loss: Loss = field(default_factory=Loss)
    converged: bool = True
    warnings: tuple[Notice, ...] = ()
    # Cycles per sample, then the measured and the fitted density, averaged over channels.
    spectrum: tuple[Tensor, Tensor, Tensor] | None = None
    candidates: tuple[Candidate, ...] = ()  # frequencies in cycles per sample
    reading: Reading | None = None
    start: str | None = None  # what a network's training started from
    # The share of the record that all sources explain. Left out, it follows from the noise.
    explained_variance: float | None = None


Method = Callable[[Task], Separation]
