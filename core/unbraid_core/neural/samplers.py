"""Minibatches drawn on the device: rows with their segments, pairs, and windows."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

# Without labels: this many equal segments, or more if they would be longer than this.
EQUAL_SEGMENTS, LONGEST_SEGMENT = 40, 512
# A network learns from this many segments at most. It is applied without them.
MOST_SEGMENTS = 512


@dataclass(frozen=True)
class Segments:
    """The samples to learn from, and each one's segment, numbered from 0."""

    times: Tensor
    numbers: Tensor
    sizes: Tensor

    def rows(self) -> tuple[Tensor, ...]:
        """The times of each segment."""
        return self.times[self.numbers.argsort(stable=True)].split(self.sizes.tolist())


def segments_of(signals: Tensor, labels: Tensor | None) -> Segments:
    """A segment for each distinct label or, without labels, equal stretches of the record."""
    width, samples = signals.shape
    if labels is None:
        count = max(min(EQUAL_SEGMENTS, samples // 16), width + 1, samples // LONGEST_SEGMENT)
        labels = torch.arange(samples, device=signals.device) * count // samples
    _, numbers, sizes = labels.unique(return_inverse=True, return_counts=True)
    # The largest, with ties spread over the record.
    drawn = sizes + 2 * torch.rand(len(sizes), dtype=torch.float64).to(sizes.device)
    kept = drawn.topk(min(MOST_SEGMENTS, len(sizes))).indices.sort().values
    renumbered = torch.full_like(sizes, -1)
    renumbered[kept] = torch.arange(len(kept), device=kept.device)
    numbers = renumbered[numbers]
    times = (numbers >= 0).nonzero()[:, 0]
    return Segments(times, numbers[times], sizes[kept])


class Batch(NamedTuple):
    """`signals` is (1, channels, run, samples). `segments` is one-hot: (segments, samples).

    A product with a one-hot matrix picks from a table with a gradient that is the same on
    every run, which indexing on a GPU does not promise.
    """

    signals: Tensor
    segments: Tensor
    shares: Tensor  # of all samples, in each segment


class Sampler:
    """Draws runs of consecutive times from (channels, samples). A run's last time labels it."""

    def __init__(self, signals: Tensor, segments: Segments | None = None, run: int = 1) -> None:
        self.signals, self.segments, self.run = signals, segments, run
        self.offsets = torch.arange(1 - run, 1, device=signals.device)[:, None]
        sizes = signals.new_ones(1) if segments is None else segments.sizes
        self.shares = sizes / sizes.sum()
        self.one_hot = torch.eye(len(sizes), device=signals.device)
        # Runs cannot end at the first times.
        self.first = run - 1 if segments is None else int((segments.times < run - 1).sum())

    def half(self) -> "Sampler":
        """A sampler of a random half of the same runs."""
        segments = self.segments or segments_of(self.signals, torch.zeros_like(self.signals[0]))
        chosen = torch.randperm(len(segments.times))[::2].sort().values
        half = Segments(segments.times[chosen], segments.numbers[chosen], segments.sizes)
        return Sampler(self.signals, half, self.run)

    def __call__(self, size: int) -> Batch:
        count = self.signals.shape[1] if self.segments is None else len(self.segments.times)
        times = torch.randint(self.first, count, (size,), device=self.signals.device)
        if self.segments is None:
            segments = self.one_hot.expand(1, size)
        else:
            segments = self.one_hot.index_select(0, self.segments.numbers[times]).T
            times = self.segments.times[times]
        return Batch(self.signals[None, :, times + self.offsets], segments, self.shares)


class CentredSampler(Sampler):
    """Draws single times, each after its segment's mean, which stands where the past would."""

    def __init__(self, signals: Tensor, segments: Segments) -> None:
        super().__init__(signals, segments)
        self.centres = torch.stack([signals[:, times].mean(1) for times in segments.rows()], 1)

    def __call__(self, size: int) -> Batch:
        batch = super().__call__(size)
        centres = (self.centres @ batch.segments)[None, :, None]
        return batch._replace(signals=torch.cat([centres, batch.signals], 2))
