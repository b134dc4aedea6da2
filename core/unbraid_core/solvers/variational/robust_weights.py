"""Robust weights for the samples under an MLP decoder.

At the rim of the data the network is poorly fitted, or folds. A few samples caught there can drag
a slow source's length scale down by a factor of three, and the whole fit with it. So a stretch
that fits far worse than is usual gets less weight, as under Student's t, and the priors carry the
means through it until the decoder catches up.
"""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d

from unbraid_core.solvers.variational.decoder import Decoder, Windows

STRETCH = 5
# Full weight up to this many times the median misfit.
TOLERATED = 1.5
# At weight 0 a stretch would never recover, and the damage would spread to its neighbours.
LEAST = 0.005


@torch.no_grad()
def robust_weights(decoder: Decoder, means: Tensor, data: Windows) -> Tensor:
    """A weight from `LEAST` to 1 for each time: (windows, samples)."""
    squares = (decoder(means)[0] - data.signals).square() / decoder.noise_variances[:, None, None]
    total, count = (
        avg_pool1d(part.sum(0), STRETCH, 1, STRETCH // 2)
        for part in (squares * data.present, data.present)
    )
    misfit = (total / count).nan_to_num(torch.inf).clamp(min=1e-6)
    # Sorting puts the gaps last, and unlike a masked median never waits for the device.
    median = misfit.flatten().sort().values.gather(0, (count > 0).sum()[None] // 2)
    return (TOLERATED * median / misfit).nan_to_num(1).clamp(LEAST, 1)
