"""Put a method's answer in the record's units, in the fixed order and sign."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from unbraid_core.cleaning.scaling import SUBSAMPLE, subsample
from unbraid_core.modal.shapes import mpc, signed
from unbraid_core.types.result import Source
from unbraid_core.types.task import Found, Separation


@dataclass(frozen=True)
class Arrangement:
    """Source `i` of the result is `signs[i]` times the method's source `order[i]`."""

    order: np.ndarray
    signs: np.ndarray


def loadings_of(separation: Separation, signals: Tensor) -> np.ndarray:
    """The mixing, (used channels, sources). For a nonlinear model, correlations stand in."""
    if separation.mixing is not None:
        mixing = separation.mixing.detach().cpu().resolve_conj().numpy()
        return mixing.astype(np.result_type(mixing, np.float64))
    assert separation.means is not None
    signals = subsample(signals, 16 * SUBSAMPLE).nan_to_num()
    means = subsample(separation.means.detach(), 16 * SUBSAMPLE)
    means = (means - means.mean(1, keepdim=True)) / means.std(1, keepdim=True).clamp(min=1e-12)
    return (signals.double() @ means.double().T / means.shape[1]).cpu().numpy()


def shares_of(separation: Separation, loadings: np.ndarray) -> list[float]:
    """Each source's share of the variance, every channel counting alike."""
    shares = (np.abs(loadings) ** 2).mean(0).tolist()
    return [
        share if found.explained_variance is None else found.explained_variance
        for found, share in zip(separation.sources, shares, strict=True)
    ]


def arrange(sources: list[Found], shares: list[float], loadings: np.ndarray) -> Arrangement:
    """Modes by rising frequency, then the rest by falling variance; largest loading positive."""

    def rank(index: int) -> tuple[bool, float]:
        source = sources[index]
        return (False, source.frequency or 0) if source.kind == "mode" else (True, -shares[index])

    order = np.array(sorted(range(len(sources)), key=rank), int)
    largest = loadings.real[np.abs(loadings.real).argmax(0), np.arange(len(sources))]
    return Arrangement(order, np.where(largest < 0, -1.0, 1.0)[order])


def rows_in_order(rows: Tensor, order: np.ndarray, signs: np.ndarray | None = None) -> Tensor:
    """Float32 rows rearranged in place, since a second copy could double a job's memory."""
    rows = rows.detach().float().contiguous()
    holds = list(range(len(order)))
    for target, wanted in enumerate(order.tolist()):
        if (at := holds.index(wanted)) != target:
            spare = rows[target].clone()
            rows[target], rows[at] = rows[at], spare
            holds[target], holds[at] = wanted, holds[target]
        if signs is not None and signs[target] < 0:
            rows[target].neg_()
    return rows


def describe(
    found: Found, share: float, loading: np.ndarray, gains: np.ndarray, rate: float
) -> Source:
    """`loading` is the source's on the standardised channels, and `gains` gives those units."""
    source = Source(
        kind=found.kind,
        prior=found.prior,
        explained_variance=share,
        frequency=found.frequency and found.frequency * rate,
        frequency_sd=found.frequency_sd and found.frequency_sd * rate,
        damping_ratio=found.damping_ratio,
        damping_ratio_sd=found.damping_ratio_sd,
        confidence=found.confidence,
    )
    if found.kind != "mode":
        return source
    amplitudes, phases = signed(gains @ loading)
    shape = {"shape": amplitudes.tolist(), "phases": phases.tolist(), "mpc": float(mpc(loading))}
    if found.shape_sd is not None:
        shape["shape_sd"] = (np.abs(gains) @ found.shape_sd * np.linalg.norm(loading)).tolist()
    return Source.model_validate(dict(source) | shape)
