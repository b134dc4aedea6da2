"""Cut signals into tiles of time and frequency, and put them back together.

The transform is the modulated complex lapped transform (MCLT) with a sine window. A frame is two
hops long and has `hop` frequencies. Its real part alone is the MDCT, which is orthonormal, so
likelihoods on different tilings can be compared. With a hop of 1 that part is the samples.
"""

import math

import torch
from torch import Tensor


def to_tiles(signals: Tensor, hop: int) -> Tensor:
    """(..., samples) -> complex (..., samples / hop - 1, hop).

    Unit white noise gives real and imaginary parts of unit variance.
    """
    window, twiddle = _factors(hop, signals.device)
    return torch.fft.fft(signals.unfold(-1, 2 * hop, hop) * window)[..., :hop] * twiddle


def from_tiles(tiles: Tensor) -> Tensor:
    """The inverse of `to_tiles`, without the first and last hop, which only one frame covers."""
    hop = tiles.shape[-1]
    window, twiddle = _factors(hop, tiles.device)
    frames = torch.fft.ifft(tiles * twiddle.conj(), 2 * hop, norm="forward")
    frames = frames.mul_(window.conj() / 2).real
    return (frames[..., 1:, :hop] + frames[..., :-1, hop:]).flatten(-2)


def parts_of(tiles: Tensor) -> Tensor:
    """Complex (rows, ...) -> real (rows, 2, ...), which real matrices can multiply."""
    return torch.stack([tiles.real, tiles.imag], 1)


def mixed(matrix: Tensor, rows: Tensor) -> Tensor:
    """`matrix @ rows` along the first axis of `rows`, in their precision."""
    return (matrix.to(rows) @ rows.flatten(1)).unflatten(1, rows.shape[1:])


def inverted(matrices: Tensor) -> Tensor:
    """Gauss-Jordan in place on (size, size, ...). LAPACK would spend all its time on overhead."""
    for index in range(len(matrices)):
        pivot, column = 1 / matrices[index, index], matrices[:, index].clone()
        matrices[:, index] = 0
        matrices[index, index] = 1
        row = matrices[index] * pivot
        matrices.addcmul_(column[:, None], row, value=-1)
        matrices[index] = row
    return matrices


def smoothed(values: Tensor, over_time: float, over_frequency: float) -> Tensor:
    """(..., frames, frequencies), with the given weight on each neighbouring tile."""
    for axis, weight in ((-2, over_time), (-1, over_frequency)):
        inner = values.shape[axis] - 1
        steps = values.diff(dim=axis)
        values = values.clone()
        values.narrow(axis, 0, inner).add_(steps, alpha=weight)
        values.narrow(axis, 1, inner).sub_(steps, alpha=weight)
    return values


def resampled(spectrum: Tensor, size: int) -> Tensor:
    """Values on equal bands of frequency, averaged or repeated onto `size` bands."""
    return torch.nn.functional.adaptive_avg_pool1d(spectrum[None], size)[0]


def mirrored(times: Tensor, samples: int) -> Tensor:
    """Times before or after a record, reflected into it."""
    last = samples - 1
    return last - (times.remainder(2 * last) - last).abs()


def _factors(hop: int, device: torch.device) -> tuple[Tensor, Tensor]:
    times = torch.arange(2 * hop, dtype=torch.float64, device=device)
    taper = torch.sin(math.pi * (times + 0.5) / (2 * hop)) * math.sqrt(2 / hop)
    window = torch.polar(taper, -math.pi * times / (2 * hop))
    phases = -math.pi * (hop + 1) / (2 * hop) * (times[:hop] + 0.5)
    twiddle = torch.polar(torch.ones_like(phases), phases)
    return window.to(torch.complex64), twiddle.to(torch.complex64)
