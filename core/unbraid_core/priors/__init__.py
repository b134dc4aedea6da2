"""The kernels of the sources' Gaussian-process priors. Each is one file, and a value."""

from unbraid_core.priors.kernel import Kernel
from unbraid_core.priors.matern import Matern
from unbraid_core.priors.oscillator import Oscillator
from unbraid_core.priors.squared_exponential import SquaredExponential
from unbraid_core.types.catalogue import PRIORS

__all__ = ["KERNELS", "MATERN", "OSCILLATOR", "PEAK", "SQUARED_EXPONENTIAL", "Kernel", "register"]

SQUARED_EXPONENTIAL, MATERN, OSCILLATOR = SquaredExponential(), Matern(), Oscillator()
PEAK = Oscillator(complex_shape=True)  # a mode, or a machine's line
_AUTOMATIC = (SQUARED_EXPONENTIAL, MATERN, OSCILLATOR)
KERNELS: dict[str, Kernel] = {kernel.name: kernel for kernel in _AUTOMATIC}


def register(kernel: Kernel) -> None:
    """Let a spec name this kernel as its `prior`."""
    KERNELS[kernel.name] = kernel
    if kernel.name not in PRIORS:
        PRIORS.append(kernel.name)


def allowed_by(prior: str) -> tuple[Kernel, ...]:
    """The kernels that a source may take under a spec's `prior`, the first to start with."""
    return _AUTOMATIC if prior == "auto" else (KERNELS[prior],)
