"""The file schema of the steps before a network, and of its decision rule."""

import inspect
from typing import Any

import numpy as np

from .._checks import check_integer
from .._estimators import Model
from .._wrappers import STEP_KINDS, BitWidths, DecisionRule, Step, UnwrappedModel
from ..export import Int16Estimator
from ..export._quantization import SUPPORTED_BIT_WIDTHS
from ._entries import is_list_of, read_array
from ._params import build_from_params, serialize_params

MAX_STEP_INPUTS = 2**20
DTYPES = ("float64", "float32", "float16", "int64", "int32")
RESPONSE_METHODS = ("predict_proba", "decision_function")


def serialize_wrappers(model: UnwrappedModel) -> dict[str, Any]:
    rule = model.rule
    return {
        "steps": [_serialize_step(step) for step in model.steps],
        "step_name": model.name,
        "bit_widths": model.bit_widths and list(model.bit_widths),
        "threshold": rule
        and {
            "value": rule.threshold,
            "positive_index": rule.positive_index,
            "response_method": rule.response_method,
        },
    }


def read_wrappers(document: dict[str, Any], estimator: Model) -> Any:
    steps: list[Step] = []
    receiver = estimator
    for entry in reversed(document["steps"]):
        steps.insert(0, _read_step(entry, receiver))
        receiver = steps[0].transformer
    rule = document["threshold"] and _read_rule(document["threshold"], estimator)
    model = UnwrappedModel(tuple(steps), str(document["step_name"]), estimator, rule)
    if (bit_widths := document["bit_widths"]) is None:
        return model.build_estimator()
    if not is_list_of(bit_widths, 3, int) or tuple(bit_widths) not in SUPPORTED_BIT_WIDTHS:
        raise ValueError(f"'bit_widths' must be one of {list(map(list, SUPPORTED_BIT_WIDTHS))}.")
    return Int16Estimator(model.build_estimator(), BitWidths(*bit_widths))


def _serialize_step(step: Step) -> dict[str, Any]:
    transformer = step.get_saved_transformer()
    names = getattr(step.transformer, "feature_names_in_", None)
    return {
        "name": step.name,
        "class": type(transformer).__name__,
        "settings": serialize_params(transformer),
        "n_features": int(step.transformer.n_features_in_),
        "feature_names": None if names is None else names.tolist(),
        "attributes": {
            name: _serialize_attribute(getattr(transformer, name)) for name in step.attribute_axes
        },
    }


def _serialize_attribute(value: Any) -> dict[str, Any] | None:
    if value is None:
        return None
    array = np.asarray(value)
    return {
        # The dtype and the memory order both affect rounding.
        "dtype": array.dtype.name,
        "order": "F" if array.flags.fnc else "C",
        "values": np.nan_to_num(array).tolist(),
        "nan_indices": np.flatnonzero(np.isnan(array)).tolist(),
    }


def _read_step(entry: dict[str, Any], receiver: Any) -> Step:
    """Read a step whose output is the input of `receiver`."""
    if (kind := STEP_KINDS.get(entry["class"])) is None:
        raise ValueError(f"a step cannot be of the class {entry['class']!r}.")
    # A parameter that a later scikit-learn removes must not make the file unreadable.
    accepted = inspect.signature(kind.transformer_type).parameters
    params = {name: value for name, value in dict(entry["settings"]).items() if name in accepted}
    transformer = build_from_params(entry["class"], params, {entry["class"]: kind.transformer_type})
    check_integer("a step's 'n_features'", n_inputs := entry["n_features"], 1)
    if n_inputs > MAX_STEP_INPUTS:
        raise ValueError(f"a step's 'n_features' must be at most {MAX_STEP_INPUTS:,}.")
    transformer.n_features_in_ = n_inputs
    if (names := entry["feature_names"]) is not None:
        if not is_list_of(names, n_inputs, str):
            raise ValueError(f"a step's 'feature_names' must be {n_inputs} strings.")
        transformer.feature_names_in_ = np.array(names, dtype=object)

    sizes = {"i": n_inputs, "o": receiver.n_features_in_}
    for name, axes in kind.attribute_axes.items():
        shape = tuple(int(sizes.get(axis, axis)) for axis in axes)
        setattr(transformer, name, _read_attribute(entry["attributes"][name], shape))
    step = kind(str(entry["name"]), transformer)
    step.validate_attributes()
    if step.n_outputs != sizes["o"]:
        raise ValueError(
            f"the step {step.name!r} must have the {sizes['o']} outputs that follow it."
        )
    if hasattr(receiver, "feature_names_in_"):
        transformer.set_output(transform="pandas")
    return step


def _read_attribute(entry: dict[str, Any] | None, shape: tuple[int, ...]) -> Any:
    if entry is None:
        return None
    if entry["dtype"] not in DTYPES:
        raise ValueError(f"an attribute's 'dtype' must be one of {DTYPES}; got {entry['dtype']!r}.")
    values = read_array(entry, "values", shape, ())
    values[
        np.isin(np.arange(values.size), read_array(entry, "nan_indices")).reshape(values.shape)
    ] = np.nan
    array = values.astype(entry["dtype"], order=entry["order"])
    return array if array.ndim else array.item()


def _read_rule(entry: dict[str, Any], estimator: Model) -> DecisionRule:
    if len(getattr(estimator, "classes_", ())) != 2 or entry["positive_index"] not in (0, 1):
        raise ValueError("a 'threshold' needs 2 classes, and a 'positive_index' of 0 or 1.")
    if (method := entry["response_method"]) not in RESPONSE_METHODS:
        raise ValueError(f"'response_method' must be one of {RESPONSE_METHODS}; got {method!r}.")
    return DecisionRule(float(read_array(entry, "value", ())), int(entry["positive_index"]), method)
