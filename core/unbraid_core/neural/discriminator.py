"""The discriminator of Wei and Sun: equations 9 to 11."""

from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, softplus

from unbraid_core.neural.mlp import MLP
from unbraid_core.neural.storage import Stored

WIDTH = 16
BATCH = 2048


class Discriminator(nn.Module):
    """Tells the sources at one time from the sources at unrelated times.

    Its logit is a network plus a quadratic form in three features of each source. The form is
    solved for on every batch, to second order, and not learnt: if the discriminator lags behind
    the model, the two oscillate. The network learns what the form cannot see.
    """

    STORED: ClassVar[Stored] = {"network": "network"}

    def __init__(self, sources: int) -> None:
        super().__init__()
        self.network = MLP(1, (sources, WIDTH, 1), last_gain=0)

    def forward(self, means: Tensor, seen: Tensor) -> Tensor:
        """L_D of equation 9: 2 ln 2 at chance, and less where the sources are dependent.

        `means` is (sources, samples). Samples that are `seen` are drawn before any that are not.
        """
        batch = (torch.rand_like(means[0]) + seen).argsort(descending=True)[:BATCH]
        joint = _features(means.index_select(1, batch))
        points = torch.cat([joint, shuffled(joint)], -1)
        flat = points.flatten(0, 1)
        logits = self.network(points[0])[0, 0] + (flat * (_form(joint) @ flat)).sum(0)
        on_joint, on_marginal = logits.chunk(2)
        return (softplus(-on_marginal) + softplus(on_joint)).mean()


def shuffled(joint: Tensor) -> Tensor:
    """Equation 11 from equation 10, (..., sources, samples), for samples in random order."""
    rows, columns = (torch.arange(size, device=joint.device) for size in joint.shape[-2:])
    return joint.gather(-1, ((rows[:, None] + columns) % len(columns)).expand_as(joint))


def _features(sources: Tensor) -> Tensor:
    """Each source, an even and an odd function of it, orthonormal: (3, sources, samples)."""
    shape = sources.shape[1:]
    plain = layer_norm(sources, shape)
    features = [plain]
    for bent in ((plain * plain + 0.25).sqrt(), plain.tanh()):
        for earlier in features:
            bent = bent - earlier * (earlier * bent).mean(1, keepdim=True)
        features.append(layer_norm(bent, shape, eps=1e-3))
    return torch.stack(features)


@torch.no_grad()
def _form(features: Tensor) -> Tensor:
    """Where dependence is weak, the best logit is minus each correlation times its product."""
    flat, sources = features.flatten(0, 1), features.shape[1]
    across = 1 - torch.eye(sources, device=flat.device).repeat(len(features), len(features))
    form = flat @ flat.T * (across / (-2 * flat.shape[1]))
    # Where it is strong, that overshoots, so the form is shrunk.
    return form / (1 + 2 * form.square().sum()).sqrt()
