"""Maximum likelihood (Gresele et al. 2020): E[Σ log p(z_i | u, past) + log |det J|]."""

from unbraid_core.methods.shared.density_fit import Likelihood, maximise
from unbraid_core.methods.shared.flow import FlowFit, FlowProblem, through_network
from unbraid_core.types.task import Separation, Task


def likelihood(task: Task) -> Separation:
    def fit(problem: FlowProblem) -> FlowFit:
        # Without labels, use both equal segments and each sample's past.
        sampler = problem.sampler(labelled=True, run=2 if task.labels is None else 1)
        return maximise(problem, Likelihood, sampler)

    return through_network(task, fit)
