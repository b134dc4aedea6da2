"""Cut a record into overlapping frames, in each of which the prior is circulant."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from scipy.fft import next_fast_len
from torch import Tensor

from unbraid_core.devices import blocks

SHORTEST_FRAME = 2048


@dataclass(frozen=True)
class Frames:
    """The record is bent into a ring, with `pad` missing samples between its end and its start.

    So an edge is only one more gap. A frame's first and last `margin` samples are not used.
    """

    samples: int
    pad: int
    margin: int
    size: int

    @staticmethod
    def cut(samples: int, memory: int, reach: int) -> "Frames":
        """`memory` is how long the sources stay correlated, `reach` how far the filter looks."""
        size = next_fast_len(max(memory + 4 * reach, 8 * reach, SHORTEST_FRAME), real=True)
        if samples + memory <= 1.5 * size:
            size = next_fast_len(samples + memory, real=True)
            return Frames(samples, size - samples, 0, size)
        return Frames(samples, memory, reach, size)

    @property
    def core(self) -> int:
        return self.size - 2 * self.margin

    def with_gaps(self, missing: Tensor | None, device: torch.device) -> Iterator[Tensor]:
        """The times, on the ring, of each frame that holds a gap. `missing` is by time."""
        ring = self.samples + self.pad
        first = -(self.pad + self.core) // 2
        starts = torch.arange(first, first + ring, self.core).clamp(max=first + ring - self.core)
        starts = starts - self.margin
        if missing is None:
            starts = starts[:1]
        else:
            flags = torch.nn.functional.pad(missing, (0, self.pad), value=True).roll(
                -int(starts[0])
            )
            counts = torch.nn.functional.pad(
                torch.cat([flags, flags[: self.size]]).cumsum(0), (1, 0)
            )
            offsets = starts - starts[0]
            starts = starts[(counts[offsets + self.size] > counts[offsets]).cpu()]
        for start in starts.tolist():
            yield (start + torch.arange(self.size, device=device)) % ring

    def read(self, signals: Tensor, times: Tensor) -> Tensor:
        frame = signals[:, times.clamp(max=self.samples - 1)].double()
        return frame.masked_fill_(times >= self.samples, torch.nan)

    def write(self, target: Tensor, times: Tensor, frame: Tensor) -> None:
        kept = times < self.samples
        kept[: self.margin] = kept[self.size - self.margin :] = False
        target[:, times[kept]] = frame[:, kept].to(target)

    def convolve(self, response: Tensor, signals: Tensor) -> Tensor:
        """Filter a whole record, right wherever no edge or gap is within reach."""
        out = signals.new_empty(response.shape[1], self.samples)
        if not self.margin:
            return out
        response, core = response.to(torch.complex64), self.core
        width = self.size * max(response.shape[1:]) // 4
        for run in blocks(-(-self.samples // core), width, signals.device):
            start, stop = run.start * core, run.stop * core
            low, high = start - self.margin, stop + self.margin
            part = signals[:, max(low, 0) : high]
            if low < 0 or high > self.samples:
                part = torch.nn.functional.pad(part, (max(-low, 0), max(high - self.samples, 0)))
            frames = filtered(response, part.unfold(1, self.size, core).transpose(0, 1))
            kept = frames[..., self.margin : self.margin + core].transpose(0, 1)
            if stop <= self.samples:
                out[:, start:stop].unflatten(1, (-1, core)).copy_(kept)
            else:
                out[:, start:] = kept.flatten(1)[:, : self.samples - start]
        return out


def filtered(response: Tensor, frames: Tensor) -> Tensor:
    """Apply (frequencies, out, in) to circular frames (batch, in, time)."""
    spectra = torch.fft.rfft(frames)
    if response.shape[2] <= 4:  # a few products beat the two transposes of a matrix product
        rows = response.permute(2, 1, 0).contiguous()
        mixed = rows[0] * spectra[:, :1]
        for index in range(1, len(rows)):
            mixed.addcmul_(rows[index], spectra[:, index : index + 1])
    else:
        mixed = (
            (response.to(spectra) @ spectra.permute(2, 1, 0).contiguous())
            .permute(2, 1, 0)
            .contiguous()
        )
    return torch.fft.irfft(mixed, frames.shape[-1])
