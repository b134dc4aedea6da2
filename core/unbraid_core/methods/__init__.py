"""The methods of the nonlinear ICA review. `types.catalogue` declares each one."""

from pkgutil import resolve_name

from unbraid_core.types.catalogue import METHODS
from unbraid_core.types.task import Separation, Task


def run(task: Task) -> Separation:
    """Import the method that the task's spec names, and run it."""
    return resolve_name(METHODS[task.spec.method].runner)(task)
