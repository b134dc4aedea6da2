"""Fit the mixing, the noise, the count and the tiles to an excerpt."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from unbraid_core.cleaning.whitening import whitening_of
from unbraid_core.limits import MOST_SOURCES
from unbraid_core.progress import Tick
from unbraid_core.solvers.time_frequency.dependence import coherence
from unbraid_core.solvers.time_frequency.directions import find_directions, sparsest_hop
from unbraid_core.solvers.time_frequency.excerpt import Excerpt
from unbraid_core.solvers.time_frequency.model import Model
from unbraid_core.solvers.time_frequency.noise import Noise, from_quiet_tiles, measured, split_off
from unbraid_core.solvers.time_frequency.outputs import Outputs, independent_outputs
from unbraid_core.solvers.time_frequency.posterior import MOST_JOINT
from unbraid_core.solvers.time_frequency.prior import IN_TIME, tilings_of
from unbraid_core.solvers.time_frequency.refinement import refined
from unbraid_core.solvers.time_frequency.unmixing import leak_variances

SAMPLES_PER_ROW = 40  # with fewer, the outputs would fit chance
MOST_SEARCHED = 6  # rows. With more, few tiles are pure, and a missed source matters less.
MOST_PER_ROW = 4  # sources that are counted
SHORTEST_HOP = 8
# Noise with less than this share of every direction's variance hardly bends the unmixing.
HARMLESS = 0.005
MISFIT = 0.04  # coherence between the outputs
SPARSE = 0.02  # nats per sample that an output gains from heavy tails
MOST_LEAK = 0.3  # the variance of a rotation that nothing fixes


@dataclass(frozen=True)
class Fitted:
    """The sources' scales and correlations are still open in `model`.

    `clear` says whether the record shows all the sources that were asked for.
    """

    model: Model
    coherence: float
    clear: bool
    converged: bool


@dataclass(frozen=True)
class _Span:
    """The directions that hold sources, whitened: `excerpt` is the record after `projection`.

    `colouring` takes them back to the channels, and `outputs` are independent ones among them.
    `most_noise` is what the record allows, and `noise` what it proves.
    """

    excerpt: Excerpt
    projection: Tensor
    colouring: Tensor
    outputs: Outputs
    noise: Noise
    most_noise: Noise

    def loudest(self, noise: Noise) -> float:
        """Its variance in the direction where that is largest."""
        return float(torch.linalg.eigvalsh(noise.through(self.projection))[-1])

    @cached_property
    def hop(self) -> int:
        """The outputs' own hops, averaged by how much each gains from its prior."""
        choice = self.outputs.choice
        gains = (choice.white - choice.entropy).clamp(min=1e-6)
        hop = 1 << round(float(choice.hops.float().log2() @ gains / gains.sum()))
        return min(max(hop, SHORTEST_HOP), self.excerpt.longest_hop)


def fit_excerpt(excerpt: Excerpt, count: int, adversary_weight: float, tick: Tick) -> Fitted:
    """`count` is the fewest sources that the model must have, or 0."""
    span = _span_of(excerpt, count, adversary_weight, tick)
    outputs, rank = span.outputs, len(span.projection)
    if count > rank or 2 <= rank <= MOST_SEARCHED:
        model, clear = _from_directions(span, count if count > rank else 0, tick)
        if model.count > rank:
            return Fitted(model, coherence(excerpt, model), clear >= count, True)

    rows = outputs.unmixing
    if 2 <= rank <= MOST_JOINT and span.loudest(span.noise) > HARMLESS:
        local = span.excerpt.local_covariances(min(2 * span.hop, excerpt.longest_hop))
        noise = span.noise.through(span.projection)
        rows = normalize(refined(local, rows.inverse(), noise, ~outputs.taken, tick).inverse())
    model = _from_unmixing(span, replace(outputs, unmixing=rows))
    if (misfit := coherence(excerpt, model)) > MISFIT:
        # No one matrix holds at all frequencies, as in an EEG. Tiles give each frequency an equal
        # say, and so blur the column of a blink, whose power lies in a few. Samples do not.
        in_time = independent_outputs(span.excerpt, rows, IN_TIME, adversary_weight, tick)
        if (in_time.choice.white - in_time.choice.entropy).amax() > SPARSE:
            model, outputs = _from_unmixing(span, in_time), in_time
    return Fitted(model, misfit, True, outputs.converged)


def _span_of(excerpt: Excerpt, count: int, adversary_weight: float, tick: Tick) -> _Span:
    most = max(count, min(MOST_SOURCES, excerpt.length // SAMPLES_PER_ROW), 2)
    whitening = whitening_of(excerpt.samples)[:most].to(excerpt.stretches.device)
    white, start = excerpt.through(whitening), torch.eye(len(whitening)).to(whitening)
    outputs = independent_outputs(white, start, tilings_of(white), adversary_weight, tick)
    colouring = torch.linalg.pinv(whitening)
    floor, noise = from_quiet_tiles(white, whitening, outputs.unmixing)
    rows, spare = split_off(
        outputs, colouring @ outputs.unmixing.inverse(), floor, white.length, max(count, 1)
    )
    if not len(spare):
        return _Span(white, whitening, colouring, outputs, noise, floor)
    basis = torch.linalg.qr(rows.T).Q.T
    inner, noise = white.through(basis), measured(white, whitening, rows, spare)
    colouring = (colouring @ torch.cat([basis, spare]).inverse())[:, : len(basis)]
    nearest = (rows @ outputs.unmixing.inverse()).abs().argmax(1)
    outputs = outputs.among(inner, rows @ basis.T, nearest)
    return _Span(inner, basis @ whitening, colouring, outputs, noise, noise)


def _from_directions(span: _Span, fewest: int, tick: Tick) -> tuple[Model, int]:
    """The model, and how many of its sources are clear."""
    hop, most = (
        sparsest_hop(span.excerpt, span.hop),
        max(fewest, MOST_PER_ROW * len(span.projection)),
    )
    columns, clear = find_directions(
        span.excerpt, hop, span.loudest(span.most_noise), fewest, most, tick
    )
    leaks = columns.new_zeros(columns.shape[1], columns.shape[1])
    return _model(span.colouring @ columns, span.projection, span.most_noise, leaks, hop), clear


def _from_unmixing(span: _Span, outputs: Outputs) -> Model:
    rows, shapes = outputs.unmixing, outputs.shapes[:, None]
    leaks = leak_variances(span.excerpt, rows, outputs.choice.priors)
    information = shapes + shapes.T / (1 + shapes.T)
    leaks = leaks.where(~outputs.taken, 1 / (information * span.excerpt.length)).clamp(
        max=MOST_LEAK
    )
    return _model(
        span.colouring @ rows.inverse(), rows @ span.projection, span.noise, leaks, span.hop
    )


def _model(mixing: Tensor, projection: Tensor, noise: Noise, leaks: Tensor, hop: int) -> Model:
    unknown = leaks.new_zeros(len(leaks))
    return Model(mixing, projection, noise.variances, noise.colour, leaks, unknown, hop, len(leaks))
