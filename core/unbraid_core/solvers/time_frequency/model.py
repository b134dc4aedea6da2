"""What a fit leaves behind: enough to find the same sources in any record."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

# The stored name of each tensor. These names are part of the storage format.
STORED = {
    "tf.mixing": "mixing",
    "tf.projection": "projection",
    "tf.noise_variances": "noise_variances",
    "tf.noise_colour": "noise_colour",
    "tf.leak_variances": "leak_variances",
    "tf.correlations": "correlations",
}


@dataclass(frozen=True)
class Model:
    """The channels are `mixing @ sources` and noise, for sources of unit variance.

    `projection` keeps all that the channels say of the sources. It is the unmixing matrix, unless
    there are more sources than rows. `leak_variances[i, j]` is the mean square of the share of
    source j that the mixing's error leaves in source i. `correlations` are each source's from one
    sample to the next. The result holds the first `reported` sources. The variances in the tiles
    are not kept, since they belong to one record.
    """

    mixing: Tensor
    projection: Tensor
    noise_variances: Tensor
    noise_colour: Tensor
    leak_variances: Tensor
    correlations: Tensor
    hop: int
    reported: int

    @property
    def count(self) -> int:
        return self.mixing.shape[1]

    @property
    def underdetermined(self) -> bool:
        return self.count > len(self.projection)

    def standardised(self, deviations: Tensor, correlations: Tensor) -> "Model":
        """With what the posterior showed of each source: its size, and its correlation in time."""
        return replace(
            self,
            mixing=self.mixing * deviations,
            projection=self.projection
            if self.underdetermined
            else self.projection / deviations[:, None],
            leak_variances=self.leak_variances * (deviations / deviations[:, None]).square(),
            correlations=correlations,
        )

    def strongest(self, reported: int) -> "Model":
        order = self.mixing.square().sum(0).argsort(descending=True)
        return replace(
            self,
            mixing=self.mixing[:, order],
            projection=self.projection if self.underdetermined else self.projection[order],
            leak_variances=self.leak_variances[order][:, order],
            correlations=self.correlations[order],
            reported=reported,
        )

    def to_arrays(self) -> dict[str, np.ndarray]:
        arrays = {name: getattr(self, field).numpy(force=True) for name, field in STORED.items()}
        return arrays | {"tf.hop": np.array([self.hop]), "tf.reported": np.array([self.reported])}

    @staticmethod
    def from_arrays(arrays: dict[str, np.ndarray], device: torch.device) -> "Model":
        parts = {field: torch.tensor(arrays[name], device=device) for name, field in STORED.items()}
        return Model(**parts, hop=int(arrays["tf.hop"][0]), reported=int(arrays["tf.reported"][0]))

    @staticmethod
    def is_in(arrays: dict[str, np.ndarray]) -> bool:
        return "tf.hop" in arrays
