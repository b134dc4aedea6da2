"""The part of a record that the fit looks at, so that its cost hardly grows with the length."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from unbraid_core.solvers.time_frequency.tiles import mirrored, mixed, parts_of, smoothed, to_tiles

LONGEST_HOP, FEWEST_FRAMES = 2048, 32
USUAL_VALUES, MOST_VALUES, FEWEST_SAMPLES = 1 << 18, 1 << 21, 1 << 15
LEAST_SHARE = 1 / 32  # of a long record, so that a source that is seldom heard is not missed
CHUNK = 32  # samples


@dataclass(frozen=True)
class Excerpt:
    """`stretches` is (rows, stretches, samples), each with `longest_hop` more at both ends."""

    stretches: Tensor
    longest_hop: int
    _coefficients: dict[int, Tensor] = field(default_factory=dict)

    @staticmethod
    def of(signals: Tensor, gaps: Tensor | None = None, most: int | None = None) -> "Excerpt":
        """Stretches spread evenly over a record, or all of a short one, up to `most` samples.

        `signals` is whole, and `gaps` flags the times that were filled in.
        """
        chunks, channels = _usable_chunks(signals, gaps), len(signals)
        samples = signals.shape[1] if chunks is None else CHUNK * len(chunks)
        if most is None:
            grown = min(int(LEAST_SHARE * samples), MOST_VALUES // channels)
            most = max(FEWEST_SAMPLES, USUAL_VALUES // channels, grown)
        hop = min(LONGEST_HOP, 1 << ((min(samples, most) // FEWEST_FRAMES).bit_length() - 1))
        unit = max(4 * hop, 16)  # whole blocks in every tiling
        length, count = (unit, most // unit) if samples > most else (-(-samples // unit) * unit, 1)
        starts = torch.arange(count, device=signals.device) * (samples - length)
        offsets = torch.arange(-hop, length + hop, device=signals.device)
        times = mirrored(starts[:, None] // max(count - 1, 1) + offsets, samples)
        if chunks is not None:
            times = CHUNK * chunks[times // CHUNK] + times % CHUNK
        return Excerpt(signals[:, times], hop)

    @property
    def samples(self) -> Tensor:
        """(rows, samples), one stretch after another."""
        return self.stretches[..., self.longest_hop : -self.longest_hop].flatten(1)

    @property
    def length(self) -> int:
        return self.stretches.shape[1] * (self.stretches.shape[2] - 2 * self.longest_hop)

    def through(self, matrix: Tensor) -> "Excerpt":
        """The same times, with the rows mixed by `matrix`."""
        known = {hop: mixed(matrix, rows) for hop, rows in self._coefficients.items()}
        return Excerpt(mixed(matrix, self.stretches), self.longest_hop, known)

    def tiles(self, hop: int) -> Tensor:
        """Complex (rows, frames, hop)."""
        start = self.longest_hop - hop // 2
        end = self.stretches.shape[2] - self.longest_hop + hop - hop // 2
        return to_tiles(self.stretches[..., start:end], hop).flatten(1, 2)

    def coefficients(self, hop: int) -> Tensor:
        """The MDCT, (rows, frames, hop)."""
        if hop not in self._coefficients:
            rows = self.samples[..., None] if hop == 1 else self.tiles(hop).real
            self._coefficients[hop] = rows.contiguous()
        return self._coefficients[hop]

    def local_covariances(self, hop: int) -> Tensor:
        """(rows, rows, tiles), around every second frame and frequency, so that few overlap."""
        real, imaginary = parts_of(self.tiles(hop)).unbind(1)
        products = (real[:, None] * real).addcmul_(imaginary[:, None], imaginary)
        return smoothed(products, 0.3, 0.25)[..., ::2, ::2].flatten(2) / 2


def _usable_chunks(signals: Tensor, gaps: Tensor | None) -> Tensor | None:
    """The chunks that are neither filled in nor digital silence, or None to use all.

    Either would pass for a record without noise.
    """
    first, *others = signals.unfold(1, CHUNK, CHUNK)
    usable = first.amin(1) != first.amax(1)
    for chunks in others if not usable.all() else ():
        usable |= chunks.amin(1) != chunks.amax(1)
    if gaps is not None:
        usable &= gaps.unfold(0, CHUNK, CHUNK).sum(1) < 0.75 * CHUNK
    return usable.nonzero()[:, 0] if 0.25 < usable.float().mean() < 1 else None
