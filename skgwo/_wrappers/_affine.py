"""A sequence of scalers, selectors and projections, composed into one affine map."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._checks import Array


@dataclass(frozen=True)
class PCAProjection:
    """The components ``loadings @ (x[columns] - mean)``. A missing value counts as the mean."""

    columns: Array
    mean: Array
    deviation: Array  # of each column, roughly
    loadings: Array


@dataclass(frozen=True)
class AffinePreprocessor:
    """The output is ``gain * x[sources].clip(min_value, max_value) + shift``.

    Here x is the input row, or else its `projection`.
    """

    sources: Array
    gain: Array
    shift: Array
    min_value: Array
    max_value: Array
    projection: PCAProjection | None = None

    @classmethod
    def make_identity(cls, n_columns: int) -> Self:
        return cls(np.arange(n_columns), *np.full((4, n_columns), np.c_[[1, 0, -np.inf, np.inf]]))

    def invert_scaling(
        self, values: Array | float, output_index: Array | slice | int = slice(None)
    ) -> Array:
        """Return what values of some of the outputs were before the scalers."""
        return (values - self.shift[output_index]) / self.gain[output_index]

    def is_passthrough(self, output_index: int) -> bool:
        """Return whether an output is an unchanged input column."""
        is_unscaled = self.gain[output_index] == 1 and self.shift[output_index] == 0
        is_unclipped = np.isinf(self.min_value[output_index])
        return self.projection is None and bool(is_unscaled and is_unclipped)

    def renumber_inputs(self, indices: Array) -> Self:
        """Return the same map for rows in which column i has moved to ``indices[i]``."""
        if self.projection is None:
            return replace(self, sources=indices[self.sources])
        columns = indices[self.projection.columns]
        return replace(self, projection=replace(self.projection, columns=columns))

    def append_selection(self, support: Array) -> Self:
        return replace(
            self,
            sources=self.sources[support],
            gain=self.gain[support],
            shift=self.shift[support],
            min_value=self.min_value[support],
            max_value=self.max_value[support],
        )

    def append_scaling(
        self, gain: Array | float, shift: Array | float, limits: tuple[float, float] | None
    ) -> Self:
        # A scaler has NaN statistics for a column that was entirely missing.
        gain = np.nan_to_num(gain, nan=1)
        scaled = replace(
            self, gain=gain * self.gain, shift=gain * self.shift + np.nan_to_num(shift)
        )
        if limits is None:
            return scaled
        min_value, max_value = (
            scaled.invert_scaling(limit).clip(self.min_value, self.max_value) for limit in limits
        )
        return replace(scaled, min_value=min_value, max_value=max_value)

    def append_projection(self, components: Array, mean: Array, deviation: Array) -> Self:
        if np.isfinite(self.min_value).any():
            raise ValueError("it follows a scaler with clip=True")
        mean = self.invert_scaling(mean)
        loadings = components * self.gain
        identity = self.make_identity(len(components))
        if (first := self.projection) is None:
            projection = PCAProjection(self.sources, mean, deviation / self.gain, loadings)
            return replace(identity, projection=projection)
        projection = replace(first, loadings=loadings @ first.loadings[self.sources])
        return replace(identity, shift=-loadings @ mean, projection=projection)
