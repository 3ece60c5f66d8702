"""From any nesting of wrappers to preprocessing steps, a network and a decision rule, and back."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .._checks import Array
from .._estimators import Model, get_column_names
from .._features import Matrix
from ..preprocessing import FilterBankFeatures
from ._affine import AffinePreprocessor
from ._steps import STEP_KINDS, ColumnSelector, Step

MAX_LOG_ODDS = 1e6
THRESHOLD_TYPES = (FixedThresholdClassifier, TunedThresholdClassifierCV)
TIE_MARGIN = 1e-9  # in log odds


class BitWidths(NamedTuple):
    """The bits of a scaled input, of a center's coordinate, and of a weight or an activation."""

    inputs: int
    centers: int
    weights: int


class DecisionRule(NamedTuple):
    """Predict class `positive_index` where its score from `response_method` reaches `threshold`."""

    threshold: float
    positive_index: int
    response_method: str

    @property
    def cutoff(self) -> float:
        """The log odds of the second class, above which it is predicted."""
        log_odds = self.threshold
        if self.response_method == "predict_proba":
            # A probability rounds to 1 at finite log odds, and never exceeds it.
            probability = np.clip(self.threshold, 0, 1 - 2.0**-53)
            log_odds = np.inf if self.threshold > 1 else logit(probability)
        log_odds = np.clip(log_odds - TIE_MARGIN, -MAX_LOG_ODDS, MAX_LOG_ODDS)
        return float(log_odds if self.positive_index else -log_odds)


@dataclass(frozen=True)
class UnwrappedModel:
    """The intermediate representation that saving, exporting and inspection read."""

    steps: tuple[Step, ...]
    name: str  # of the network's step
    estimator: Model
    rule: DecisionRule | None = None
    bit_widths: BitWidths | None = None

    @property
    def first_estimator(self) -> Any:
        """The estimator that receives the user's columns."""
        return self.steps[0].transformer if self.steps else self.estimator

    def transform_rows(self, X: Any) -> Any:
        """Return X as the network's estimator receives it. X is not modified."""
        for step in self.steps:
            X = step.transformer.transform(
                X if getattr(step.transformer, "copy", True) else X.copy()
            )
        return X

    def parse_rows(self, X: Any) -> Matrix:
        return self.estimator._validate_rows(self.transform_rows(X))

    def split_front_end(self) -> tuple[FilterBankFeatures | None, UnwrappedModel]:
        """Return the first step if it reads windows of samples, and the rest, which reads rows."""
        if isinstance(self.first_estimator, FilterBankFeatures):
            return self.first_estimator, replace(self, steps=self.steps[1:])
        return None, self

    def compose_steps(self) -> AffinePreprocessor:
        preprocessor = AffinePreprocessor.make_identity(self.first_estimator.n_features_in_)
        for step in self.steps:
            try:
                preprocessor = step.append_to(preprocessor)
            except ValueError as error:
                kind = type(step.transformer).__name__
                raise ValueError(
                    f"Cannot export the step {step.name!r} ({kind}): {error}."
                ) from None
        return preprocessor

    def split_at_explained_columns(self) -> tuple[UnwrappedModel, list[str], AffinePreprocessor]:
        """Return what leads to the columns that inspection reports, their names, and what follows.

        They are the outputs of the last step that mixes columns, or else the user's columns.
        """
        n_leading = max((i + 1 for i, s in enumerate(self.steps) if not s.is_columnwise), default=0)
        names = get_column_names(self.first_estimator)
        if n_leading:
            names = list(self.steps[n_leading - 1].transformer.get_feature_names_out())
        trailing = replace(self, steps=self.steps[n_leading:])
        return replace(self, steps=self.steps[:n_leading]), names, trailing.compose_steps()

    def build_estimator(self) -> Any:
        """Return the simplest scikit-learn estimator that predicts as this model does."""
        model: Any = self.estimator
        if self.steps:
            named = {}
            for name, step in (*((s.name, s.transformer) for s in self.steps), (self.name, model)):
                while name in named:  # nested pipelines may repeat a name
                    name += "-2"
                named[name] = step
            model = Pipeline(list(named.items()))
        if self.rule is None:
            return model
        classifier = FixedThresholdClassifier(
            model,
            threshold=self.rule.threshold,
            pos_label=self.estimator.classes_.tolist()[self.rule.positive_index],
            response_method=self.rule.response_method,
        )
        classifier.estimator_ = model
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(model, name):
                setattr(classifier, name, getattr(model, name))
        return classifier


def unwrap_model(model: Any, function: str) -> UnwrappedModel:
    """Unwrap a fitted model. `function` names the caller in error messages."""
    named, wrappers = _flatten_wrappers("", model)
    *transformers, (name, estimator) = named or [("", model)]
    if not isinstance(estimator, Model):
        raise _make_unsupported_error(function, name, estimator)
    steps = []
    for step_name, transformer in transformers:
        kinds = [kind for kind in STEP_KINDS.values() if kind.is_supported(transformer)]
        if not kinds:
            raise _make_unsupported_error(function, step_name, transformer)
        check_is_fitted(transformer)
        steps.append(kinds[0](step_name, transformer))
    check_is_fitted(estimator, "network_")
    rule = bit_widths = None
    for wrapper in reversed(wrappers):  # the outermost threshold decides
        if isinstance(wrapper, THRESHOLD_TYPES):
            rule = _read_decision_rule(wrapper, estimator.classes_)
        else:
            bit_widths = wrapper.bit_widths
    return UnwrappedModel(tuple(steps), name or "network", estimator, rule, bit_widths)


def _flatten_wrappers(name: str, model: Any) -> tuple[list[tuple[str, Any]], list[Any]]:
    """Return the named estimators in order, and the last one's thresholds and quantizers."""
    if isinstance(model, FrozenEstimator):
        return _flatten_wrappers(name, model.estimator)
    if isinstance(model, THRESHOLD_TYPES) or isinstance(
        getattr(model, "bit_widths", None), BitWidths
    ):
        named, wrappers = _flatten_wrappers(name, getattr(model, "estimator_", model.estimator))
        return named, [model, *wrappers]
    if isinstance(model, Pipeline):
        steps = [step for step in model.steps if step[1] not in (None, "passthrough")]
        parts = [_flatten_wrappers(*step) for step in steps]
        return [step for named, _ in parts for step in named], parts[-1][1] if parts else []
    if hasattr(model, "best_estimator_"):
        return _flatten_wrappers(name, model.best_estimator_)
    return [(name, model)], []


def _make_unsupported_error(function: str, name: str, estimator: Any) -> TypeError:
    kind = type(estimator).__name__
    transformers = ", ".join(name for name in STEP_KINDS if name != ColumnSelector.__name__)
    return TypeError(
        f"{function} does not support {f'the step {name!r} ({kind})' if name else kind}. It takes "
        f"a GWORBFClassifier or GWORBFRegressor, which may end a Pipeline of {transformers} and "
        "feature selectors, and may be wrapped in FixedThresholdClassifier, "
        "TunedThresholdClassifierCV or a fitted search with best_estimator_. The network itself "
        "handles missing values, categories and any scale."
    )


class _CertainClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose score for either class is above any threshold."""

    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self.classes_ = classes

    def fit(self, X: Any, y: Any) -> _CertainClassifier:
        return self

    def predict_proba(self, X: Any) -> Array:
        return np.full((1, 2), np.inf)


def _read_decision_rule(classifier: Any, classes: Array) -> DecisionRule:
    if len(classes) != 2:
        raise ValueError(f"A decision threshold needs 2 classes; the model has {len(classes)}.")
    method = "predict_proba" if classifier.response_method == "auto" else classifier.response_method
    if isinstance(classifier, TunedThresholdClassifierCV):
        check_is_fitted(classifier, "best_threshold_")
        threshold = classifier.best_threshold_
    elif (threshold := classifier.threshold) == "auto":
        threshold = 0.5 if method == "predict_proba" else 0.0
    # A tuned threshold's positive class is held by a private scorer, so let `predict` reveal it.
    probe = copy(classifier)
    probe.estimator = probe.estimator_ = _CertainClassifier(classes)
    probe.response_method = "predict_proba"
    positive_index = int(probe.predict([[0]])[0] == classes[1])
    return DecisionRule(
        float(np.clip(threshold, -MAX_LOG_ODDS, MAX_LOG_ODDS)), positive_index, method
    )
