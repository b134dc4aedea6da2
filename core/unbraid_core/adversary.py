"""The discriminator of Wei and Sun: equations 9 to 11."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from unbraid_core.neural import MLP

WIDTH = 16
BATCH = 1024


class Discriminator(nn.Module):
    """Tells the sources at one time from the sources at unrelated times.

    Its logit is a network plus a quadratic form. The form finds a correlation within a few
    steps, so the discriminator keeps up with the model that it judges.
    """

    def __init__(self, sources: int) -> None:
        super().__init__()
        self.network = MLP(1, (sources, WIDTH, 1), last_gain=0)
        self.form = nn.Parameter(torch.zeros(sources, sources))

    def logits(self, points: Tensor) -> Tensor:
        """The log odds that each point was shuffled: (sources, points) -> (points,)."""
        return self.network(points)[0, 0] + (points * (self.form @ points)).sum(0)

    def forward(self, means: Tensor, seen: Tensor) -> Tensor:
        """L_D of equation 9: 2 ln 2 at chance, and less where the sources are dependent.

        `means` is (sources, samples). Samples that are `seen` are drawn before any that are not.
        """
        joint, marginal = samples_of(means, seen)
        on_joint, on_marginal = self.logits(torch.cat([joint, marginal], 1)).chunk(2)
        return (softplus(-on_marginal) + softplus(on_joint)).mean()


def samples_of(means: Tensor, seen: Tensor) -> tuple[Tensor, Tensor]:
    """A standardised batch of the joint (equation 10) and of the marginals (equation 11)."""
    joint = means[:, (torch.rand_like(means[0]) + seen).argsort(descending=True)[:BATCH]]
    joint = nn.functional.layer_norm(joint, joint.shape[1:])
    # The batch is in random order, so a different shift for each source shuffles them apart.
    rows, columns = (torch.arange(size, device=means.device) for size in joint.shape)
    return joint, joint.gather(1, (rows[:, None] + columns) % len(columns))
