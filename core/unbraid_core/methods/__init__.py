"""Every method, by the name that the catalogue gives it."""

from unbraid_core import solvers
from unbraid_core.catalogue import FAMILY
from unbraid_core.methods.pca import pca
from unbraid_core.task import Method

RUNNERS: dict[str, Method] = {**dict.fromkeys(FAMILY, solvers.run), "pca": pca}
