"""Get an invertible network out of a local optimum, and keep what it has learnt.

A trained network has found some of the mixing's bends, and has layers that stayed nearly linear.
Those are folded into their neighbours, and new layers, which start as the identity, are put in at
random places and in random directions. Affine maps are held as matrices that act on (values, 1).
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

# Many shake a network more, and few spare one that needs nearly all its layers.
FEWEST_NEW, MOST_NEW = 3, 8


def regrown(layers: Tensor, signals: Tensor, depth: int, rounding: float) -> Tensor:
    """One restart's `Invertible.layers` at a new depth, with nearly the same outputs."""
    layers, width = layers.double().cpu(), len(signals)
    inputs = pad(signals.double().cpu(), (0, 0, 0, 1), value=1)
    seen, lines, curvatures = [], [], []
    for layer in layers:
        seen.append(inputs)
        sums = layer[:, :-2] @ inputs
        bends, radii = layer[:, -2:-1], (sums.square() + (2 * layer[:, -1:]).exp()).sqrt()
        outputs = bends.cosh() * sums + bends.sinh() * radii
        curvatures.append((bends.cosh() + bends.sinh() * sums / radii).log().var(1).sum())
        lines.append(_best_lines(sums, outputs))
        inputs = pad(outputs, (0, 0, 0, 1), value=1)
    growth = depth - len(layers)
    drawn = MOST_NEW if growth else int(torch.randint(FEWEST_NEW, MOST_NEW + 1, ()))
    new = max(min(drawn, depth // 2), growth)
    folded = torch.stack(curvatures[:-1]).argsort()[: len(layers) + new - depth].tolist()
    places = torch.randperm(max(len(layers), new))[:new].remainder(len(layers)).tolist()
    straight = torch.tensor([0, math.log(rounding)]).double().expand(width, 2)
    grown, pending = [], torch.eye(width + 1).double()
    for index, layer in enumerate(layers):
        for _ in range(places.count(index)):
            basis = _random_basis(seen[index])
            grown.append(torch.cat([(basis @ pending)[:-1], straight], 1))
            pending = torch.linalg.inv_ex(basis).inverse
        affine = layer[:, :-2] @ pending
        if index in folded:
            pending = lines[index] @ _square(affine)
        else:
            grown.append(torch.cat([affine, layer[:, -2:]], 1))
            pending = torch.eye(width + 1).double()
    return torch.stack(grown)


def _best_lines(sums: Tensor, outputs: Tensor) -> Tensor:
    """The affine map that takes each unit's sums nearest to its outputs."""
    centred = sums - sums.mean(1, keepdim=True)
    slopes = (centred * outputs).mean(1) / centred.square().mean(1)
    offsets = outputs.mean(1) - slopes * sums.mean(1)
    return _square(torch.cat([slopes.diag(), offsets[:, None]], 1))


def _random_basis(inputs: Tensor) -> Tensor:
    """An affine map to random uncorrelated directions of zero mean and unit variance."""
    values, width = inputs[:-1], len(inputs) - 1
    covariance = values.cov().view(width, width)
    root = torch.linalg.cholesky_ex(covariance + 1e-9 * covariance.diag().diag()).L
    rotation = torch.linalg.qr(torch.randn(width, width).double()).Q
    matrix = torch.linalg.solve_triangular(root, rotation, upper=False, left=False)
    return _square(torch.cat([matrix, -matrix @ values.mean(1, keepdim=True)], 1))


def _square(affine: Tensor) -> Tensor:
    return torch.cat([affine, torch.eye(affine.shape[1]).double()[-1:]])
