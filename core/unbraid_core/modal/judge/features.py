"""What the judge is told of each fitted pole. Every feature is free of units."""

import numpy as np

from unbraid_core.modal.fit.fitted import Fitted
from unbraid_core.modal.judge import envelopes
from unbraid_core.modal.shapes import mac, mpc
from unbraid_core.modal.spectrum import Spectrum

Features = dict[str, np.ndarray]


def features_of(spectrum: Spectrum, fitted: Fitted) -> Features:
    """Each is (poles,)."""
    poles = fitted.poles
    found = _support(spectrum, fitted) | _profile(fitted) | _levels(spectrum, fitted)
    views = (fitted.filters[:, None].conj() @ fitted.windows.onto)[:, 0]
    heights = np.exp(found["over_lower_flank"]).clip(2)
    each = zip(poles.frequencies, poles.rates, views, heights, strict=True)
    over_time = np.array([envelopes.envelope_features(spectrum, *pole) for pole in each])
    # The best filter for a clean line partly cancels it, so those get a second look, unfiltered.
    for index in np.flatnonzero(poles.rates < 0.5):
        pole = poles.frequencies[index], poles.rates[index], fitted.windows.onto[index, 1]
        plain = envelopes.envelope_features(spectrum, *pole, heights[index])
        if plain[1] < min(over_time[index, 1], envelopes.STEADY):
            over_time[index] = plain
    found |= dict(zip(envelopes.NAMES, over_time.T, strict=True))
    return found | _neighbours(fitted, found) | _multiples(fitted, found)


def _support(spectrum: Spectrum, fitted: Fitted) -> Features:
    """The evidence, and what else the fit says of the pole itself."""
    poles, start, counts = fitted.poles, fitted.start, fitted.windows.counts
    gains = fitted.without.terms - fitted.at.terms
    scatter, ones = fitted.scatter + 0.003, np.ones(len(poles))
    other_scatter = (fitted.at.weighted_residuals()[:, 2:] ** 2).mean((1, 2))
    return {
        "evidence": np.arcsinh(fitted.evidence.clip(0) / 4),
        "scaled_evidence": np.arcsinh(fitted.evidence.clip(0) / scatter / 4),
        "evidence_at_peak": np.arcsinh((gains / (1 + (fitted.distances / 2) ** 4)).sum(1) / 4),
        "scatter": np.log(scatter),
        "shape_scatter": np.log(other_scatter + 0.003),
        "recurrence": poles.recurrence,
        "damping_ratio": np.log((poles.rates + 0.1) / poles.frequencies),
        "resolution": np.log(poles.rates + 0.1),
        "rate_error": np.log((fitted.deviations[1] / (poles.rates + 0.1)).clip(0.01, 3)),
        "moved": np.log(0.1 + np.abs(poles.frequencies - start.frequencies) / (poles.rates + 0.5)),
        "window": np.log(counts.sum(1) / (poles.rates + 0.5) + 1),
        "repeating": 1
        - counts.sum(1)
        / spectrum.periodogram.effective_share
        / np.ptp(fitted.windows.edges, axis=1).clip(1),
        "collinearity": mpc(poles.shapes),
        "one_channel": ones * (spectrum.channels == 1),
        "channels": ones * np.log(min(spectrum.channels, 12)),
    }


def _profile(fitted: Fitted) -> Features:
    """How far the record's own spectrum peaks there: along the pole's filter, and in all."""
    windows, filters, distances = fitted.windows, fitted.filters, fitted.distances
    spectra = fitted.at.problem.spectra
    views = {
        "": np.einsum("wi,wijb,wj->wb", filters.conj(), spectra, filters).real,
        "total_": (spectra[:, 0, 0] + spectra[:, 1, 1]).real,
    }
    sides = np.array([-1, 1])[:, None, None] * distances
    kernels = np.concatenate(
        [
            1 / (1 + distances[None] ** 4),
            1 / (1 + (sides - 3) ** 4),
            1 / (1 + ((sides - 9) / 4) ** 4),
        ]
    )
    kernels = kernels * windows.counts + 1e-20
    kernels /= kernels.sum(2, keepdims=True)
    found = {}
    for name, power in views.items():
        peak, *others = np.log((kernels * power.clip(1e-20)).sum(2))
        for place, pair in (("shoulder", others[:2]), ("flank", others[2:])):
            found[f"{name}over_higher_{place}"] = (peak - np.maximum(*pair)).clip(-3, 8)
            found[f"{name}over_lower_{place}"] = (peak - np.minimum(*pair)).clip(-3, 8)
    across = np.log((kernels * spectra[:, 0, 0].real).sum(2))
    found["across_over_flanks"] = (across[0] - across[3:].mean(0)).clip(-3, 8)
    found["across_share"] = across[0] - peak
    own = np.abs((filters.conj() * fitted.at.shapes[:, 0]).sum(1)) ** 2 * fitted.peak_gains
    found["own_share"] = np.log(own / (kernels[0] * views[""]).sum(1).clip(1e-20) + 1e-3).clip(
        max=4
    )
    return found


def _levels(spectrum: Spectrum, fitted: Fitted) -> Features:
    """The peak's height beside the rest of the record's spectrum."""
    poles, cells, heights = fitted.poles, spectrum.cells, fitted.heights
    logs = np.log(cells.levels.sum(1))
    apart = np.abs(np.log(cells.centres / poles.frequencies[:, None]))
    weights = (apart < 0.6) * cells.counts / cells.centres + 1e-20
    nearby = np.abs(np.log(poles.frequencies / poles.frequencies[:, None])) < 0.7
    variances = heights * (poles.rates + 0.5)
    return {
        "dominance": np.log(heights / fitted.windows.levels.sum(1) + 1e-4),
        "over_octave": (np.log(heights) - weights @ logs / weights.sum(1)).clip(-6, 12),
        "under_octave_top": np.log(heights / (nearby * heights).max(1) + 1e-6),
        "under_top": np.log(variances / variances.max() + 1e-8),
        "crowding": np.log(nearby.sum(1)),
    }


def _neighbours(fitted: Fitted, found: Features) -> Features:
    """Likeness to the stronger pole that overshadows it most, and to its nearest twin."""
    poles, heights, rows = fitted.poles, fitted.heights, np.arange(len(fitted.poles))
    widths, others = poles.rates + 0.5, rows[:, None] != rows
    apart = np.abs(poles.frequencies[:, None] - poles.frequencies)
    alike, stronger = mac(poles.shapes, poles.shapes), heights > heights[:, None]
    shadows = heights / heights[:, None] / (1 + (apart / widths) ** 2)
    closeness = alike**2 / (1 + apart / (widths[:, None] + widths))
    features: Features = {}
    for name, scores in (("shadow", shadows * stronger), ("twin", closeness * others)):
        other, exists = scores.argmax(1), scores.max(1) > 0
        # Each with its value for a pole that has no such neighbour.
        facts: dict[str, tuple[np.ndarray, np.ndarray | int]] = {
            "mac": (-np.log(1.005 - alike[rows, other]), 0),
            "widths": (np.log(0.3 + apart[rows, other] / (widths + widths[other])).clip(max=4), 4),
            "distance": (np.log(0.002 + apart[rows, other] / poles.frequencies).clip(max=0), 0),
            "height": (np.log(heights[other] / heights).clip(-8, 10), 0),
            "steadiness": (found["wide_steadiness"][other], found["wide_steadiness"]),
        }
        features |= {f"{name}_{fact}": np.where(exists, *pair) for fact, pair in facts.items()}
    # The modes of one structure are damped alike.
    weights = np.exp(found["scaled_evidence"].clip(max=4) + found["over_higher_flank"].clip(max=4))
    weights = weights * (found["wide_steadiness"] > -1.2) * others + 1e-9 * ~others
    usual = weights @ found["damping_ratio"] / weights.sum(1)
    return features | {
        "shadow": np.log((shadows * stronger * alike).sum(1) + 1e-3).clip(max=4),
        "unusual_damping": found["damping_ratio"] - usual,
    }


def _multiples(fitted: Fitted, found: Features) -> Features:
    """Whether it is an overtone, has overtones, or is one of a pair of sidebands."""
    centres, heights = fitted.poles.frequencies, fitted.heights
    rates, rows = fitted.poles.rates, np.arange(len(centres))
    orders = (centres[:, None] / centres).round()
    allowed = 0.3 * (rates[:, None] + orders * rates) + 0.2 * orders + 0.3
    # The nats for a coincidence this close, among all the places between two multiples.
    misses = np.abs(centres[:, None] - orders * centres) / allowed
    nats = (np.log(centres / allowed / 3) - misses**2 / 2) * ((orders >= 2) & (orders <= 12))
    base = (nats.clip(0) * (1 + (heights > heights[:, None]))).argmax(1)
    related = nats[rows, base] > 0.5
    mirrors = np.abs(centres[:, None, None] + centres - 2 * centres[:, None])
    mirrors = mirrors / (0.3 * (rates[:, None, None] + rates) + 0.5)
    carriers = (heights > 3 * heights[:, None]) & (np.abs(np.log(centres[:, None] / centres)) < 0.5)
    return {
        "overtone": nats[rows, base].clip(0),
        "overtone_order": related * np.log(orders[rows, base].clip(1)),
        "overtone_height": related * np.log(heights[base] / heights).clip(-6, 14),
        "base_steadiness": related * found["wide_steadiness"][base],
        "overtones": np.log1p(nats.clip(0).sum(0)),
        "sideband": (np.exp(-(mirrors.min(2) ** 2) / 2) * carriers).max(1)
        / (1 + rates / centres * 300),
    }
