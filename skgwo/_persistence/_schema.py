"""The file schema: a fitted model as a JSON document, and back.

docs/file_format.md describes every entry. Keys are written out here, independently of the names of
fields.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._checks import Array, check_integer
from .._diagnostics import FitSummary
from .._diagnostics._neuron_rules import Condition, NeuronRule
from .._diagnostics._novelty import NoveltyDetector
from .._estimators import GWORBFClassifier, GWORBFRegressor
from .._features import FeatureMap, Lookup, Scaling
from .._model import LINK_NAMES, Network
from .._parsing import CYCLES, FORMATS, Column
from .._wrappers import unwrap_model
from ._entries import is_list_of, read_array, read_positive
from ._migrations import MIGRATIONS
from ._params import build_from_params, serialize_params
from ._step_schema import read_wrappers, serialize_wrappers

FORMAT = "skgwo"
VERSION = 4
MAX_LABEL_BYTES = 2**24

ESTIMATORS = {kind.__name__: kind for kind in (GWORBFClassifier, GWORBFRegressor)}


def to_document(wrapped: Any) -> dict[str, Any]:
    unwrapped = unwrap_model(wrapped, "save")
    model = unwrapped.estimator
    if type(model) not in ESTIMATORS.values():
        raise TypeError(f"save cannot record the subclass {type(model).__name__}. Use pickle.")
    names = getattr(model, "feature_names_in_", None)
    return {
        "format": FORMAT,
        "version": VERSION,
        "estimator": type(model).__name__,
        "settings": serialize_params(model),
        **serialize_wrappers(unwrapped),
        "feature_names": None if names is None else names.tolist(),
        **(
            {"classes": _serialize_classes(model.classes_)}
            if isinstance(model, GWORBFClassifier)
            else {"target_ndim": model.target_ndim_}
        ),
        **serialize_network(model.network_),
        "summary": model.summary_ and serialize_summary(model.summary_),
        "training": {
            "alpha": model.alpha_,
            "n_iter": int(model.n_iter_),
            "loss_curve": [loss if np.isfinite(loss) else None for loss in model.loss_curve_],
            "evaluation_curve": model.evaluation_curve_,
        },
    }


def from_document(document: Any) -> Any:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a skgwo model: it has no entry "format": "{FORMAT}".')
    check_integer("its version", document["version"], 1)
    if document["version"] > VERSION:
        raise ValueError(
            f"its format version {document['version']} is newer than version {VERSION}, which "
            "this release reads. Upgrade skgwo."
        )
    while document["version"] < VERSION:
        document = MIGRATIONS[document["version"]](document)
    model = build_from_params(document["estimator"], document["settings"], ESTIMATORS)
    model.network_ = read_network(document)
    model.n_features_in_ = n_features = model.network_.features.n_columns
    summary = document["summary"]
    model.summary_ = None if summary is None else read_summary(summary, model.network_)
    n_outputs = len(model.intercept_)

    if (names := document["feature_names"]) is not None:
        if not is_list_of(names, n_features, str):
            raise ValueError(f"'feature_names' must be {n_features} strings, to match 'centers'.")
        model.feature_names_in_ = np.array(names, dtype=object)
    if isinstance(model, GWORBFClassifier):
        model.classes_ = _read_classes(document["classes"], n_outputs)
    else:
        model.target_ndim_ = document["target_ndim"]
        if model.target_ndim_ not in ((1, 2) if n_outputs == 1 else (2,)):
            raise ValueError(f"'target_ndim' does not match the {n_outputs} outputs.")

    training = document["training"]
    model.alpha_ = float(read_array(training, "alpha", ()))
    model.n_iter_ = int(read_array(training, "n_iter", ()))
    model.loss_curve_ = [np.inf if v is None else float(v) for v in training["loss_curve"]]
    n_evals = read_array(training, "evaluation_curve", (len(model.loss_curve_),))
    model.evaluation_curve_ = n_evals.astype(int).tolist()
    return read_wrappers(document, model)


def _serialize_classes(classes: Array) -> dict[str, Any]:
    return {"dtype": "str" if classes.dtype.kind == "U" else classes.dtype.name} | {
        "values": (classes.astype(np.int64) if classes.dtype.kind in "mM" else classes).tolist()
    }


def _read_classes(entry: dict[str, Any], n_classes: int) -> Array:
    values = entry["values"]
    if not is_list_of(values, n_classes, str, int, float) or len(set(values)) < max(n_classes, 2):
        raise ValueError(f"'classes' must list {n_classes} different labels, to match 'weights'.")
    dtype = np.dtype(str(entry["dtype"]))
    if dtype.kind not in "biufUOmM" or dtype.itemsize > 16:
        raise ValueError(f"'classes' cannot have the dtype {entry['dtype']!r}.")
    # NumPy pads every string to the longest, so one long label could take gigabytes.
    if dtype.kind == "U" and 4 * n_classes * max(len(str(v)) for v in values) > MAX_LABEL_BYTES:
        raise ValueError("'classes' has too many labels for one so long.")
    classes = np.array(values, dtype=dtype)
    if _serialize_classes(classes)["values"] != entry["values"]:
        raise ValueError(f"'classes' has values that are not of its dtype {entry['dtype']!r}.")
    return classes


def serialize_network(network: Network) -> dict[str, Any]:
    return {
        **serialize_features(network.features),
        "centers": network.centers.tolist(),
        "gamma": network.gamma.tolist(),
        "weights": network.weights.tolist(),
        "intercept": network.intercept.tolist(),
        "prior": network.prior.tolist(),
        "linear": None if network.linear is None else network.linear.tolist(),
        "limits": None if network.limits is None else network.limits.tolist(),
        "link_width": None if network.link_width is None else network.link_width.tolist(),
        "reach": network.reach,
        "link": network.link,
    }


def read_network(document: dict[str, Any]) -> Network:
    centers = read_array(document, "centers")
    weights = read_array(document, "weights")
    if centers.ndim != 2 or weights.ndim != 2 or len(centers) != len(weights) or not weights.size:
        raise ValueError(
            "'centers' and 'weights' must be tables with one row per neuron; "
            f"got shapes {centers.shape} and {weights.shape}."
        )
    gamma = read_array(document, "gamma", centers.shape[:1], centers.shape)
    if (gamma < 0).any():
        raise ValueError("'gamma' must not be negative.")
    intercept, prior = (read_array(document, n, weights.shape[1:]) for n in ("intercept", "prior"))
    reach = None if document["reach"] is None else float(read_positive(document, "reach", ()))
    features = read_features(document)
    if len(features.sources) != centers.shape[1]:
        raise ValueError(
            f"'centers' must have the {len(features.sources)} coordinates of the columns."
        )
    linear, limits = (
        None if document[name] is None else read_array(document, name, (n_rows, len(prior)))
        for name, n_rows in (("linear", centers.shape[1]), ("limits", 2))
    )
    if limits is not None and (limits[0] > limits[1]).any():
        raise ValueError("'limits' must have the minimum outputs first.")
    if (link := document["link"]) not in LINK_NAMES:
        raise ValueError(f"'link' must be one of {list(LINK_NAMES)}; got {link!r}.")
    width = read_positive(document, "link_width", prior.shape) if link == "asinh" else None
    return Network(
        features, centers, gamma, weights, intercept, prior, reach, linear, limits, link, width
    )


def serialize_features(features: FeatureMap) -> dict[str, Any]:
    scaling = features.scaling
    return {
        "columns": [_serialize_column(index, column) for index, column in features.columns.items()],
        "range": {"low": features.low.tolist(), "high": features.high.tolist()},
        "missing": {"fill": features.fill.tolist(), "step": features.indicator_values.tolist()},
        "scaling": scaling
        and {
            "median": scaling.median.tolist(),
            "width": scaling.width.tolist(),
            "factor": scaling.factor.tolist(),
        },
        "lookups": [_serialize_lookup(lookup) for lookup in features.lookups],
    }


def _serialize_column(column_index: int, column: Column) -> dict[str, Any]:
    entry = {"column": column_index, "kind": column.kind}
    if column.kind == "category":
        return entry | {
            "categories": list(column.categories),
            "text": column.is_text,
            "preferred": list(column.preferred),
        }
    return entry | {"format": column.format, "unit": column.unit}


def _serialize_lookup(lookup: Lookup) -> dict[str, Any]:
    entry = {"column": lookup.column, "kind": lookup.kind, "table": lookup.table.tolist()}
    if lookup.kind in ("id", "interval"):
        return entry | {"keys": lookup.keys.tolist(), "tolerance": lookup.tolerance}
    return entry | {"utc_offsets": lookup.utc_offsets.tolist()} if lookup.kind in CYCLES else entry


def read_features(document: dict[str, Any]) -> FeatureMap:
    shape = (len(document["range"]["low"]),)
    low, high = (read_array(document["range"], name, shape) for name in ("low", "high"))
    fill, steps = (read_array(document["missing"], name, shape) for name in ("fill", "step"))
    scaling = None
    if (entry := document["scaling"]) is not None:
        scaling = Scaling(
            median=read_array(entry, "median", shape),
            width=read_positive(entry, "width", shape),
            factor=read_array(entry, "factor", shape),
        )
    columns = {entry["column"]: _read_column(entry) for entry in document["columns"]}
    features = FeatureMap(low, high, fill, steps, scaling, columns)
    if list(columns) != [index for index in range(features.n_columns) if index in columns]:
        raise ValueError(f"'columns' must be in order, and below {features.n_columns}.")
    lookups = tuple(_read_lookup(entry, features) for entry in document["lookups"])
    return replace(features, lookups=lookups)


def _read_column(entry: dict[str, Any]) -> Column:
    if (kind := entry["kind"]) in ("date", *FORMATS):
        format = entry["format"]
        unit = entry["unit"]
        if not is_list_of([format, unit], 2, str) or format not in (
            "",
            *FORMATS.get(kind, [format]),
        ):
            raise ValueError(f"a {kind} cannot be written as {format!r} in {unit!r}.")
        return Column(kind, format=format, unit=unit)
    if entry["kind"] != "category":
        raise ValueError(f"a column cannot be of the kind {entry['kind']!r}.")
    if not is_list_of(entry["categories"], None, str, int, float, type(None)):
        raise ValueError("'categories' must be a list of strings and numbers.")
    preferred = entry["preferred"]
    if not is_list_of(preferred, None, int) or set(preferred) - set(
        range(len(entry["categories"]))
    ):
        raise ValueError("'preferred' must be a list of indices into 'categories'.")
    return Column(
        "category",
        tuple(entry["categories"]),
        preferred=tuple(preferred),
        was_text=entry["text"] is True,
    )


def _read_lookup(entry: dict[str, Any], features: FeatureMap) -> Lookup:
    column_index = entry["column"]
    kind = entry["kind"]
    table = read_array(entry, "table")
    if column_index not in range(features.n_columns):
        raise ValueError(f"a lookup cannot be of the column {column_index!r}.")
    column = features.columns.get(column_index, Column())
    lookup = Lookup(int(column_index), kind, table)
    if kind == column.kind == "category":
        n_levels = len(column.categories)
    elif kind in CYCLES and column.kind == "date":
        n_levels = CYCLES[kind][1]
        utc_offsets = read_array(entry, "utc_offsets")
        if utc_offsets.shape[1:] != (2,) or (np.diff(utc_offsets[1:, 0]) <= 0).any():
            raise ValueError("'utc_offsets' must be pairs of an increasing start and an offset.")
        lookup = replace(lookup, utc_offsets=utc_offsets)
    elif kind in ("id", "interval") and column.kind == "number":
        keys = read_array(entry, "keys")
        tolerance = float(read_array(entry, "tolerance", ()))
        if (
            keys.ndim != 1
            or not len(keys)
            or tolerance < 0
            or (np.diff(keys) <= 2 * tolerance).any()
        ):
            raise ValueError("'keys' must increase, by over twice a non-negative 'tolerance'.")
        lookup = replace(lookup, keys=keys, tolerance=tolerance)
        n_levels = len(keys) + (kind == "interval")
    else:
        raise ValueError(f"a {column.kind} cannot have a lookup of the kind {kind!r}.")
    if table.ndim != 2 or len(table) != n_levels + 1:
        raise ValueError(f"'table' must have a row for each {kind}, and one for any other.")
    return lookup


def serialize_summary(summary: FitSummary) -> dict[str, Any]:
    novelty_detector = summary.novelty_detector
    return {
        "importances": summary.importances.tolist(),
        "strange_shares": summary.anomaly_rates.tolist(),
        "steps": summary.steps.tolist(),
        "deviations": summary.deviations.tolist(),
        "neurons": [
            {
                "share": rule.fraction,
                "outcome": rule.outcome.tolist(),
                "lift": rule.lift.tolist(),
                "conditions": [
                    {"column": condition.column, "values": condition.values, "kind": condition.kind}
                    for condition in rule.conditions
                ],
            }
            for rule in summary.rules
        ],
        "familiarity": {
            **serialize_features(novelty_detector.features),
            "center": novelty_detector.center.tolist(),
            "linked": novelty_detector.linked.tolist(),
            "parents": novelty_detector.parents.tolist(),
            "weights": novelty_detector.weights.tolist(),
            "knots": novelty_detector.knots.tolist(),
            "log_shares": novelty_detector.log_p_values.tolist(),
        },
    }


def read_summary(entry: dict[str, Any], network: Network) -> FitSummary:
    importances, anomaly_rates = (
        read_array(entry, name, (network.features.n_columns,))
        for name in ("importances", "strange_shares")
    )
    rules = [
        NeuronRule(
            float(read_array(neuron, "share", ())),
            read_array(neuron, "outcome", network.prior.shape),
            read_array(neuron, "lift", network.prior.shape),
            [_read_condition(condition, network.features) for condition in neuron["conditions"]],
        )
        for neuron in entry["neurons"]
    ]
    if len(rules) != len(network.centers):
        raise ValueError(f"'neurons' must describe {len(network.centers)} neurons.")
    novelty_detector = _read_novelty_detector(entry["familiarity"], network.features)
    steps = read_array(entry, "steps", network.features.low.shape)
    deviations = read_array(entry, "deviations", network.prior.shape)
    return FitSummary(importances, rules, novelty_detector, anomaly_rates, steps, deviations)


def _read_condition(entry: dict[str, Any], features: FeatureMap) -> Condition:
    column_index = entry["column"]
    kind = entry["kind"]
    values = read_array(entry, "values")
    sizes = {(lookup.column, lookup.kind): len(lookup.table) for lookup in features.lookups}
    if kind == "range":
        is_numeric = column_index in features.numeric_columns.tolist()
        is_valid = is_numeric and values.shape in ((0,), (2,))
    else:
        is_valid = values.ndim == 1 and bool(
            np.isin(values, range(sizes.get((column_index, kind), 0))).all()
        )
    if not is_valid or (kind != "range" and (column_index, kind) not in sizes):
        raise ValueError(f"the condition {entry} does not match the columns.")
    return Condition(int(column_index), entry["values"], kind)


def _read_novelty_detector(entry: dict[str, Any], expected: FeatureMap) -> NoveltyDetector:
    features = read_features(entry)
    n_dims = len(features.sources)
    n_linked = len(entry["linked"])
    linked = read_array(entry, "linked", (n_linked,))
    parents, weights = (
        read_array(entry, name, (n_linked, n) if n_linked else (0,)).reshape(n_linked, n)
        for name, n in (("parents", 2), ("weights", 3))
    )
    maps = features, expected
    actual_columns, expected_columns = (
        {index: (c.kind, c.categories) for index, c in m.columns.items()} for m in maps
    )
    is_valid = np.isin(np.append(linked, parents), range(n_dims)).all()
    if (
        not is_valid
        or actual_columns != expected_columns
        or features.n_columns != expected.n_columns
    ):
        raise ValueError("'familiarity' does not match the columns.")
    center = read_array(entry, "center", (n_dims,))
    knots = read_array(entry, "knots")
    if knots.ndim != 1 or len(knots) < 2 or (np.diff(knots) <= 0).any():
        raise ValueError("'knots' must increase.")
    log_p_values = read_array(entry, "log_shares", knots.shape)
    return NoveltyDetector(
        features, center, linked.astype(int), parents.astype(int), weights, knots, log_p_values
    )
