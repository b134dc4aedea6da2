"""Unbraid as a scikit-learn transformer. It needs the `sklearn` extra."""

import numbers
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from unbraid_core.errors import UnbraidError
from unbraid_core.limits import FEWEST_SAMPLES
from unbraid_core.pipeline.separate import separate
from unbraid_core.types.result import Result


class UnbraidWarning(UserWarning):
    """One of a result's `warnings`."""


class Unbraid(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Blind source separation of (samples, channels), with the samples in time order.

    `n_components=None` counts the sources. `options` are further fields of `Spec`.

    Attributes after `fit`:
        mixing_: (channels, sources), so that `X` is about `sources @ mixing_.T + mean_`.
        components_: (sources, channels), the least-squares inverse of the mixing.
        mean_: (channels,).
        result_: the whole `Result`, or None where there was nothing to separate.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "half-avae",
        sample_rate: float | None = None,
        options: dict[str, Any] | None = None,
        device: str = "auto",
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.sample_rate = sample_rate
        self.options = options
        self.device = device
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        data = validate_data(self, X, dtype=[np.float64, np.float32], ensure_min_samples=2)
        self.result_ = None
        if len(data) >= FEWEST_SAMPLES:
            seed = self.random_state
            if not isinstance(seed, numbers.Integral):
                seed = check_random_state(seed).randint(2**31)
            count = "auto" if self.n_components is None else int(self.n_components)
            spec = {"method": self.method, "sources": count, "seed": int(seed)}
            result = self._separate(data, **spec, **self.options or {})
            self.result_ = result if result.summary.sources else None
        if self.result_ is None:
            self._fit_principal_components(data)
        else:
            self._keep(self.result_)
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """The sources, (samples, sources).

        With a channel for each source, each row of `X` is unmixed on its own by `components_`.
        With more sources, the fitted model is applied to `X` as one record.
        """
        check_is_fitted(self)
        data = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        if self.result_ is None or self.mixing_.shape[1] <= self.n_features_in_:
            return (data - self.mean_) @ self.components_.T
        means = self._separate(data, model=self.result_.model).means
        assert means is not None
        return means.T.astype(np.float64)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The channels that these sources give."""
        check_is_fitted(self)
        return check_array(X) @ self.mixing_.T + self.mean_

    def _separate(self, data: np.ndarray, **options: Any) -> Result:
        try:
            result = separate(
                data, time_axis=0, sample_rate=self.sample_rate, device=self.device, **options
            )
        except UnbraidError as error:
            raise ValueError(str(error)) from error
        for notice in result.summary.warnings:
            warnings.warn(notice.message, UnbraidWarning, stacklevel=3)
        return result

    def _keep(self, result: Result) -> None:
        summary = result.summary
        if summary.mixing is None:
            raise ValueError("This model is nonlinear, so it has no mixing. Use separate().")
        self.mixing_, self.mean_ = np.array(summary.mixing), np.array(summary.offsets)
        # Weighted by each channel's noise, so that its unit does not matter. A dead one has none.
        rms = np.array([channel.rms for channel in summary.channel_health])
        noise = np.maximum(np.sqrt(summary.noise_variances or rms**2), 1e-3 * rms)
        weights = np.divide(1, noise, out=np.zeros_like(noise), where=noise > 0)
        self.components_ = np.linalg.pinv(weights[:, None] * self.mixing_) * weights

    def _fit_principal_components(self, data: np.ndarray) -> None:
        """A step of a pipeline must give columns for any input, as scikit-learn's checks demand."""
        why = "holds only noise" if len(data) >= FEWEST_SAMPLES else "has too few samples"
        message = f"X {why}, so nothing was separated: the outputs are its principal components."
        warnings.warn(message, UnbraidWarning, stacklevel=3)
        pca = PCA(self.n_components, svd_solver="full").fit(data)
        self.components_, self.mixing_, self.mean_ = pca.components_, pca.components_.T, pca.mean_
