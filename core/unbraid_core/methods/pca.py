"""Principal components (Hotelling 1933): a control that decorrelates and does not separate."""

import torch

from unbraid_core.task import Found, Separation, Task


def pca(task: Task) -> Separation:
    signals = task.signals
    if task.fitted is None:
        variances, axes = torch.linalg.eigh(
            signals.double().cov(correction=0).reshape(len(signals), -1)
        )
        count = len(signals) if task.spec.sources == "auto" else task.spec.sources
        mixing = (axes * variances.clamp(min=1e-12).sqrt())[:, -count:].float()
    else:
        mixing = signals.new_tensor(task.fitted["mixing"])
    return Separation(
        [Found()] * mixing.shape[1],
        {"mixing": mixing.cpu().numpy()},
        means=torch.linalg.pinv(mixing) @ signals,
        mixing=mixing,
    )
