"""Every method, by the name that the catalogue gives it."""

from unbraid_core.methods.pca import pca
from unbraid_core.task import Method

RUNNERS: dict[str, Method] = {"pca": pca}
