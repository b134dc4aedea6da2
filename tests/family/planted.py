from tests.support.planted import SKEWED, noisy, smooth, spiky_and_flat

__all__ = ["SKEWED", "noisy", "smooth", "spiky_and_flat"]
