"""The solvers of the Half-AVAE family."""

from unbraid_core.solvers import variational, whittle
from unbraid_core.types.task import Separation, Task


def run(task: Task) -> Separation:
    """Serve half-avae, half-vae and gp-avae."""
    return whittle.solve(task) if task.spec.collapses else variational.solve(task)
