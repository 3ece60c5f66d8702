"""Migrations of documents from earlier format versions to the current one."""

from typing import Any

import numpy as np
from scipy.special import softmax

from .._checks import check_array_size
from ._entries import read_array


def from_version_1(document: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not clip. Its range is only narrow enough to keep squares finite."""
    centers = read_array(document, "centers")
    if centers.ndim != 2:
        raise ValueError("'centers' must be a table with one row per neuron.")
    center = centers.mean(axis=0)
    span = np.full(centers.shape[1], 1e150)
    if (scaling := document["scaling"]) is not None:
        center, width = (read_array(scaling, name, center.shape) for name in ("median", "width"))
        span = 1e150 * np.minimum(width, 1e157)
    return document | {
        "version": 2,
        "settings": document["settings"] | {"linear_term": False},
        "columns": [],
        "range": {"low": (center - span).tolist(), "high": (center + span).tolist()},
        "missing": {"fill": center.tolist(), "step": [0.0] * len(center)},
        "linear": None,
        "summary": None,
    }


def from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Version 2 kept coordinates with their categories, and did not limit its outputs."""
    migrated: dict[str, Any] = _add_lookups(document)
    migrated |= {"version": 3, "limits": None, "link": "identity"}
    if document["linear"] is not None:
        migrated |= _move_level_weights(migrated)
    if (summary := document["summary"]) is not None:
        kinds = {lookup["column"]: "category" for lookup in migrated["lookups"]}
        # The mean outcome of a neuron's rows approximates their mean prediction.
        baseline = read_array(document, "prior")
        baseline = softmax(baseline) if "classes" in document else baseline
        neurons = [
            neuron
            | {
                "lift": (read_array(neuron, "outcome", baseline.shape) - baseline).tolist(),
                "conditions": [
                    c | {"kind": kinds.get(c["column"], "range")} for c in neuron["conditions"]
                ],
            }
            for neuron in summary["neurons"]
        ]
        novelty_detector = _add_lookups(summary["familiarity"])
        migrated["summary"] = summary | {
            "neurons": neurons,
            "familiarity": novelty_detector,
            "strange_shares": [1] * len(summary["importances"]),  # disables drift warnings
            "deviations": [0] * len(baseline),
            "steps": [0] * len(document["range"]["low"]),
        }
    return migrated


def _add_lookups(section: dict[str, Any]) -> dict[str, Any]:
    categorical = [entry for entry in section["columns"] if entry["kind"] == "category"]
    return section | {"lookups": [entry | {"table": entry["positions"]} for entry in categorical]}


def _move_level_weights(document: dict[str, Any]) -> dict[str, Any]:
    """Convert each category's linear weights to coordinates that only the linear term uses."""
    centers, gamma, linear = (read_array(document, name) for name in ("centers", "gamma", "linear"))
    tables = [read_array(lookup, "table") for lookup in document["lookups"]]
    if centers.ndim != 2 or linear.ndim != 2 or any(table.ndim != 2 for table in tables):
        raise ValueError("'centers', 'linear' and 'positions' must be tables.")
    end = centers.shape[1] - sum(table.shape[1] for table in tables)
    n_outputs = linear.shape[1]
    lookups = []
    insert_indices = []
    for lookup, table in zip(document["lookups"], tables, strict=True):
        end += table.shape[1]
        if "linear" in lookup:
            table = np.hstack((table, read_array(lookup, "linear", (len(table), n_outputs))))
            insert_indices += [end] * n_outputs
        lookups.append(lookup | {"table": table.tolist()})
    if not insert_indices:
        return {}
    check_array_size(
        "Its categories' weights", len(insert_indices) * max(n_outputs, len(centers)), ""
    )
    gamma = np.broadcast_to(gamma.reshape(len(centers), -1), centers.shape)
    identities = np.tile(np.eye(n_outputs), (len(insert_indices) // n_outputs, 1))
    return {
        "lookups": lookups,
        "centers": np.insert(centers, insert_indices, 0, axis=1).tolist(),
        "gamma": np.insert(gamma, insert_indices, 0, axis=1).tolist(),
        "linear": np.insert(linear, insert_indices, identities, axis=0).tolist(),
    }


def from_version_3(document: dict[str, Any]) -> dict[str, Any]:
    """Version 3 had integer ids, cycles in UTC, and a twelfth of the mean year as its month."""

    def rename_month(entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {"kind": "twelfth"} if entry["kind"] == "month" else entry

    def migrate_column(entry: dict[str, Any]) -> dict[str, Any]:
        notation = dict(entry).get("notation", "")
        formats = {"day first": "%d/%m/%Y", "month first": "%m/%d/%Y"}
        # ONNX took a named column whose categories had been dropped as text.
        is_text = document["feature_names"] is not None and entry.get("categories") == []
        added = {"format": formats.get(notation, notation), "text": is_text}
        return {"unit": "", "preferred": []} | entry | added

    def migrate_features(section: dict[str, Any]) -> dict[str, Any]:
        defaults = {"tolerance": 0, "utc_offsets": [[0, 0]]}
        lookups = [rename_month(lookup) | defaults for lookup in section["lookups"]]
        columns = list(map(migrate_column, section["columns"]))
        return section | {"lookups": lookups, "columns": columns}

    migrated = migrate_features(document) | {"version": 4, "link_width": None}
    migrated |= {"steps": [], "step_name": "network", "threshold": None, "bit_widths": None}
    if (summary := document["summary"]) is not None:
        neurons = [
            neuron | {"conditions": list(map(rename_month, neuron["conditions"]))}
            for neuron in summary["neurons"]
        ]
        novelty_detector = migrate_features(summary["familiarity"])
        migrated["summary"] = summary | {"neurons": neurons, "familiarity": novelty_detector}
    return migrated


MIGRATIONS = {1: from_version_1, 2: from_version_2, 3: from_version_3}
