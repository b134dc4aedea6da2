"""The solvers of the Half-AVAE family."""

from unbraid_core.solvers import collapsed, stochastic
from unbraid_core.spec import Spec
from unbraid_core.task import Separation, Task


def collapses(spec: Spec) -> bool:
    """Whether the bound is the marginal likelihood of a linear Gaussian model."""
    return (
        spec.prior != "gaussian-mixture" and spec.decoder == "linear" and not spec.shared_variance
    )


def run(task: Task) -> Separation:
    """Serve half-avae, half-vae and gp-avae."""
    return collapsed.solve(task) if collapses(task.spec) else stochastic.solve(task)
