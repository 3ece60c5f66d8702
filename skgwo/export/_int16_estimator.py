"""An estimator that predicts exactly as its int16 header does."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from .._checks import Array
from .._wrappers import BitWidths, unwrap_model
from ._export_model import ExportModel, build_export_model
from ._quantization import IntegerModel, compute_codes, quantize_model


class Int16Estimator(BaseEstimator):
    """A fitted model whose `predict` emulates the header of ``to_c(model, dtype="int16")``.

    :class:`~skgwo.model_selection.FlashBudgetSearchCV` creates it, and :func:`~skgwo.load`
    restores it.

    Parameters
    ----------
    estimator : estimator
        The fitted floating-point model, whose output layer was refitted for these bit widths.
    bit_widths : named tuple of (inputs, centers, weights)
        The bits of a scaled input, of a center's coordinate, and of a weight or an activation.
    """

    def __init__(self, estimator: Any, bit_widths: BitWidths) -> None:
        self.estimator = estimator
        self.bit_widths = bit_widths

    def fit(self, X: ArrayLike, y: ArrayLike) -> NoReturn:
        """Raise an error, because only the search can fit a model to a budget."""
        raise TypeError("An Int16Estimator cannot be refitted. Fit a FlashBudgetSearchCV instead.")

    def predict(self, X: ArrayLike) -> Array:
        """Return the header's labels, or its predictions divided by their scale."""
        export_model, model = self._models
        sums = self._compute_sums(X)
        if export_model.classes is not None:
            return self.classes_[np.insert(sums, 0, model.cutoff, axis=1).argmax(axis=1)]
        layer = model.output_layer
        values = layer.invert_link(sums, export_model.network.link) / layer.scale
        return values[:, 0] if unwrap_model(self, "predict").estimator.target_ndim_ == 1 else values

    @available_if(is_classifier)
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the softmax of the header's sums, which it rounds to 255ths."""
        return softmax(self._compute_logits(X), axis=1)

    @available_if(is_classifier)
    def decision_function(self, X: ArrayLike) -> Array:
        """Return the header's sums as log odds against the first class."""
        logits = self._compute_logits(X)
        return logits[:, 1] if logits.shape[1] == 2 else logits

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of a classifier, or the R2 of a regressor."""
        metric = accuracy_score if is_classifier(self) else r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    @property
    def classes_(self) -> Array:
        return self.estimator.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator.n_features_in_

    @property
    def feature_names_in_(self) -> Array:
        return self.estimator.feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    @cached_property
    def _models(self) -> tuple[ExportModel, IntegerModel]:
        export_model = build_export_model(self)
        return export_model, quantize_model(export_model)

    def _compute_sums(self, X: ArrayLike) -> Array:
        export_model, model = self._models
        return model.compute_sums(compute_codes(export_model, model, X))

    def _compute_logits(self, X: ArrayLike) -> Array:
        return np.insert(self._compute_sums(X) * self._models[1].output_layer.unit, 0, 0, axis=1)
