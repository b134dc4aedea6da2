"""Principal components (Hotelling 1933): a control that decorrelates and does not separate."""

from unbraid_core.methods.shared.linear import separate_linearly
from unbraid_core.types.task import Separation, Task


def pca(task: Task) -> Separation:
    return separate_linearly(task, lambda _, whitening: (whitening, True))
