"""The solvers of the Half-AVAE family."""

from unbraid_core.solvers import collapsed, stochastic
from unbraid_core.task import Separation, Task


def run(task: Task) -> Separation:
    """Serve half-avae, half-vae and gp-avae."""
    return collapsed.solve(task) if task.spec.collapses else stochastic.solve(task)
