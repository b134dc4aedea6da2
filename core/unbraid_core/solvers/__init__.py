"""The solvers of the Half-AVAE family."""

from unbraid_core.solvers import time_frequency, variational
from unbraid_core.solvers.reading import as_kernels, choose_reading, is_open
from unbraid_core.solvers.time_frequency.model import Model
from unbraid_core.types.task import Separation, Task


def run(task: Task) -> Separation:
    """Serve half-avae, half-vae and gp-avae."""
    if task.spec.solver == "variational":
        return variational.solve(task)
    if task.spec.solver == "time-frequency" or Model.is_in(task.fitted or {}):
        return time_frequency.solve(task)
    return choose_reading(task) if is_open(task) else as_kernels(task)
