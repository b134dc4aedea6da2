"""What people would use instead. `pip install -e '.[peers]'` brings the two packages."""

import contextlib
import io
import logging
import time
import warnings

import numpy as np
import torch
from scipy import signal

# pyOMA2's two clustering presets, each with its block rows and highest order.
PRESETS = {"hier_avg": (30, 50), "Kvaale": (50, 80)}
PAPER_STEPS = 3000


def pyoma2(signals: np.ndarray, rate: float, highest: float, preset: str) -> list[float]:
    """The frequencies from automated SSI-cov, told that no mode lies above `highest`."""
    from pyoma2.algorithms.data.run_params import Clustering
    from pyoma2.algorithms.ssi import SSI
    from pyoma2.setup.single import SingleSetup

    logging.disable(logging.INFO)
    warnings.simplefilter("ignore", FutureWarning)
    every = max(1, int(0.4 * rate / highest))
    slow = signal.resample_poly(signal.detrend(signals.astype(float)), 1, every, axis=1)
    if len(slow) == 1:  # it needs two channels, and a late copy has the same modes
        slow = np.vstack([slow[:, 7:], slow[:, :-7]])
    rows, order = PRESETS[preset]
    rows = min(rows, slow.shape[1] // 50)
    order = min(order, len(slow) * (rows - 1)) & ~1
    # Its limits on complex shapes would throw out modes where channels differ in kind.
    lenient = {"mpc_lim": None, "mpd_lim": None}
    limits = lenient | {"xi_max": 0.2, "CoV_max": None}
    algorithm = SSI(name="fit", method="cov", br=rows, ordmax=order, step=2, hc=limits)
    setup = SingleSetup(slow.T / slow.std(1), fs=rate / every)
    setup.add_algorithms(algorithm)
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bars
        setup.run_by_name("fit")
    clusters = Clustering(name="poles", quick=preset, freqlim=(0.0, highest))
    clusters.steps[0].hc_dict.update(lenient)
    algorithm.add_clustering(clusters)
    np.random.seed(0)
    algorithm.run_clustering("poles")
    return np.ravel(algorithm.result.clustering_results["poles"].Fn).tolist()


def scikit_learn(signals: np.ndarray) -> np.ndarray:
    from sklearn.decomposition import FastICA

    return FastICA(whiten_solver="eigh", random_state=0).fit_transform(signals.T).T


def paper_seconds(samples: int, sources: int = 3, steps: int = 4) -> float:
    """`PAPER_STEPS` times one step's dense KL term and its gradient, the rest left free."""
    lags = torch.arange(samples, dtype=torch.float64)
    lengths = torch.linspace(2, 20, sources, dtype=torch.float64, requires_grad=True)
    means, seconds = torch.randn(sources, samples, 1, dtype=torch.float64), []
    for _ in range(steps):
        began = time.perf_counter()
        kernels = (-0.5 * ((lags - lags[:, None]) / lengths[:, None, None]) ** 2).exp()
        roots = torch.linalg.cholesky(kernels + 1e-3 * torch.eye(samples))
        inverses = torch.cholesky_inverse(roots)
        traces = 1e-3 * inverses.diagonal(dim1=1, dim2=2).sum()
        determinants = 2 * roots.diagonal(dim1=1, dim2=2).log().sum()
        (traces + determinants + (means.mT @ inverses @ means).sum()).backward()
        seconds.append(time.perf_counter() - began)
    return PAPER_STEPS * min(seconds)
