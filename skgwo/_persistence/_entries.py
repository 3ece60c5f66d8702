"""Validation of the entries of a JSON document, in memory proportional to their size."""

from typing import Any

import numpy as np

from .._checks import Array


def read_array(section: dict[str, Any], name: str, *shapes: tuple[int, ...]) -> Array:
    """Return an entry as finite numbers, of one of the given shapes if there are any."""
    entry = section[name]
    rows = entry if isinstance(entry, list) else [entry]
    rows = rows if rows and all(isinstance(row, list) for row in rows) else [rows]
    kinds = {type(item) for row in rows for item in row}
    if not kinds <= {int, float} or len(set(map(len, rows))) > 1:
        raise ValueError(f"{name!r} must hold numbers only, in rows of equal length.")
    values = np.array(entry, dtype=float)
    if not np.isfinite(values).all():
        raise ValueError(f"{name!r} holds a number that is not finite.")
    if shapes and values.shape not in shapes:
        raise ValueError(
            f"{name!r} has shape {values.shape}, which is inconsistent with the other entries: "
            f"expected {' or '.join(map(str, shapes))}."
        )
    return values


def is_list_of(entry: Any, length: int | None, *kinds: type) -> bool:
    """Whether an entry is a flat list of plain values, of some length if that is given."""
    if not isinstance(entry, list) or length not in (None, len(entry)):
        return False
    return all(isinstance(item, kinds) for item in entry)


def read_positive(section: dict[str, Any], name: str, *shapes: tuple[int, ...]) -> Array:
    values = read_array(section, name, *shapes)
    if not (values > 0).all():
        raise ValueError(f"{name!r} must be positive.")
    return values
