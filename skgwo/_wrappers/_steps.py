"""The supported steps of a Pipeline. A new kind is one subclass of `Step`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from .._checks import Array
from ..preprocessing import FilterBankFeatures, SpectralEnvelope
from ..preprocessing._filter_bank import FEATURE_ATTRIBUTES
from ._affine import AffinePreprocessor

# By the name of the transformer's class, which saved files record.
STEP_KINDS: dict[str, type[Step]] = {}


class ColumnSelector(SelectorMixin, BaseEstimator):
    """Select the columns with the given `indices`. It is the saved form of any selector."""

    def __init__(self, indices: tuple[int, ...]) -> None:
        self.indices = indices

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        validate_data(self, X, skip_check_array=True)
        return self

    def _get_support_mask(self) -> Array:
        return np.isin(np.arange(self.n_features_in_), self.indices)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags


@dataclass(frozen=True)
class Step:
    """A fitted transformer, with what saving, exporting and inspection need to know of it."""

    name: str
    transformer: Any

    transformer_type: ClassVar[type]
    # The fitted attributes to save, with their axes: "i" for the inputs, "o" for the outputs, or a
    # digit for a fixed length. A scalar or None may stand for any of them.
    attribute_axes: ClassVar[dict[str, str]] = {}
    is_columnwise: ClassVar[bool] = False  # each output is an increasing function of one input

    def __init_subclass__(cls) -> None:
        STEP_KINDS[cls.transformer_type.__name__] = cls

    @classmethod
    def is_supported(cls, transformer: Any) -> bool:
        return type(transformer) is cls.transformer_type  # a subclass could transform in any way

    @property
    def n_outputs(self) -> int:
        return len(self.transformer.get_feature_names_out())

    def get_saved_transformer(self) -> Any:
        """Return an equivalent transformer of the class `transformer_type`."""
        return self.transformer

    def validate_attributes(self) -> None:
        """Raise a ValueError if loaded attributes are inconsistent."""

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        """Return the affine map with this step after it, or raise the reason why there is none."""
        raise ValueError("it is not an affine map. Export the steps after it")


class StandardScalerStep(Step):
    transformer_type = StandardScaler
    attribute_axes: ClassVar = dict.fromkeys(("mean_", "var_", "scale_", "n_samples_seen_"), "i")
    is_columnwise = True

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        scaler = self.transformer
        center = scaler.mean_ if scaler.with_mean else None
        return preprocessor.append_scaling(*_invert_standardization(center, scaler.scale_), None)


class RobustScalerStep(Step):
    transformer_type = RobustScaler
    attribute_axes: ClassVar = dict.fromkeys(("center_", "scale_"), "i")
    is_columnwise = True

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        gain, shift = _invert_standardization(self.transformer.center_, self.transformer.scale_)
        return preprocessor.append_scaling(gain, shift, None)


class MaxAbsScalerStep(Step):
    transformer_type = MaxAbsScaler
    attribute_axes: ClassVar = dict.fromkeys(("scale_", "max_abs_", "n_samples_seen_"), "i")
    is_columnwise = True

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        gain, shift = _invert_standardization(None, self.transformer.scale_)
        return preprocessor.append_scaling(gain, shift, (-1, 1) if self.transformer.clip else None)


class MinMaxScalerStep(Step):
    transformer_type = MinMaxScaler
    attribute_axes: ClassVar = dict.fromkeys(
        ("scale_", "min_", "data_min_", "data_max_", "data_range_", "n_samples_seen_"), "i"
    )
    is_columnwise = True

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        scaler = self.transformer
        limits = scaler.feature_range if scaler.clip else None
        return preprocessor.append_scaling(scaler.scale_, scaler.min_, limits)


class SelectorStep(Step):
    transformer_type = ColumnSelector
    is_columnwise = True

    @classmethod
    def is_supported(cls, transformer: Any) -> bool:
        return isinstance(transformer, SelectorMixin)

    @cached_property
    def support(self) -> Array:
        return self.transformer.get_support()  # which may recompute a forest's importances

    def get_saved_transformer(self) -> ColumnSelector:
        return ColumnSelector(tuple(np.flatnonzero(self.support).tolist()))

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        return preprocessor.append_selection(self.support)


class PCAStep(Step):
    transformer_type = PCA
    attribute_axes: ClassVar = {
        "components_": "oi",
        "mean_": "i",
        "explained_variance_": "o",
        "explained_variance_ratio_": "o",
        "singular_values_": "o",
        "noise_variance_": "",
        "n_components_": "",
        "n_samples_": "",
    }

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        pca = self.transformer
        components = pca.components_.astype(float)
        variances = pca.explained_variance_
        squares = components**2
        unexplained = pca.noise_variance_ * (1 - squares.sum(axis=0)).clip(min=0)
        deviation = np.sqrt(variances @ squares + unexplained)
        if pca.whiten:
            components /= np.sqrt(variances).clip(min=np.finfo(variances.dtype).eps)[:, None]
        return preprocessor.append_projection(components, pca.mean_, deviation)


class SpectralEnvelopeStep(Step):
    transformer_type = SpectralEnvelope
    attribute_axes: ClassVar = {"frequencies_": "o", "times_": "o", "window_length_": ""}


class FilterBankStep(Step):
    transformer_type = FilterBankFeatures
    attribute_axes: ClassVar = {
        **{name: f"o{length}" for name, length in FEATURE_ATTRIBUTES.items()},
        **dict.fromkeys(("n_channels_", "n_timesteps_", "n_segments_"), ""),
    }

    def validate_attributes(self) -> None:
        self.transformer._check_fitted_state()

    def append_to(self, preprocessor: AffinePreprocessor) -> AffinePreprocessor:
        raise ValueError("it must be the first step")


def _invert_standardization(center: Array | None, scale: Array | None) -> tuple[Any, Any]:
    """Return the gain and the shift of ``(x - center) / scale``."""
    gain = 1.0 if scale is None else 1 / scale.astype(float)
    return gain, 0.0 if center is None else -center * gain
