"""C code for the coordinates of a `FoldedMap`, shared by floating and fixed point."""

from dataclasses import replace
from math import gcd
from typing import NamedTuple

import numpy as np

from ..._checks import Array
from ..._features import Lookup
from ..._parsing import CYCLES, DAY, Column
from .._folding import FoldedMap, get_numeric_keys
from .._quantization import MISSING, InputEncoding
from ._writer import COMMON_TEMPLATES, CodeWriter, quote_for_comment


class InputSchema(NamedTuple):
    """The model's input columns and, for fixed point, their int16 encoding."""

    names: list[str]
    columns: dict[int, Column]
    encoding: InputEncoding | None = None

    def is_coded(self, column_index: int) -> bool:
        """Whether a column's categories are passed as constants, and not as numbers."""
        if self.encoding is not None:
            return column_index in self.encoding.coded
        return column_index in self.columns and self.columns[column_index].is_text


def add_level_search(writer: CodeWriter, lookup: Lookup, schema: InputSchema) -> str:
    """Return an expression for the level of a row's value."""
    column_index = lookup.column
    other = lookup.n_levels
    encoding = schema.encoding
    column = schema.columns.get(column_index, Column())
    if lookup.kind in CYCLES:
        expression = _add_phase(writer, lookup, encoding)
    elif schema.is_coded(column_index):
        writer.add_code(COMMON_TEMPLATES["find_constant"])
        n_known = len(column.categories) - (None in column.categories)
        expression = f"${{name}}_constant(x[{column_index}], {n_known}, {other})"
    elif len(keys := get_numeric_keys(column) if lookup.kind == "category" else lookup.keys):
        lookup = replace(lookup, keys=keys)
        lookup = lookup if encoding is None else encoding.encode_lookup(lookup)
        expression = _add_key_search(writer, lookup, writer.format_input(column_index))
    else:
        expression = str(other)
    missing_level = column.find_category(None) if lookup.kind == "category" else other
    return f"${{name}}_is_missing(&x[{column_index}]) ? {missing_level} : {expression}"


def _add_phase(writer: CodeWriter, lookup: Lookup, encoding: InputEncoding | None) -> str:
    column_index = lookup.column
    step, n_levels = CYCLES[lookup.kind]
    if lookup.kind == "month":
        writer.add_code(COMMON_TEMPLATES["find_month"])
    if encoding is None:
        seconds = f"x[{column_index}]"
        if lookup.utc_offsets.any():
            purpose = "Each time at which the offset from UTC changes, and the new offset."
            writer.add_table(f"zone_{column_index}", lookup.utc_offsets, purpose)
            writer.add_code(
                COMMON_TEMPLATES["local_time"],
                column_index=column_index,
                n_offsets=len(lookup.utc_offsets),
            )
            seconds = f"${{name}}_local_{column_index}({seconds})"
        if lookup.kind == "month":
            writer.add_code(COMMON_TEMPLATES["day_of_era"])
            return f"${{name}}_month(${{name}}_day({seconds}))"
        writer.add_code(COMMON_TEMPLATES["find_phase"])
        return f"${{name}}_phase({seconds}, {writer.format_literal(step)}, {n_levels})"
    tick = int(encoding.tick[column_index])
    if lookup.kind == "month":
        writer.add_code(COMMON_TEMPLATES["day_of_ticks"])
        start = (int(encoding.offset[column_index]) // tick + MISSING) % (146_097 * DAY // tick)
        return f"${{name}}_month(${{name}}_day(x[{column_index}], {DAY // tick}, {start}))"
    writer.add_code(COMMON_TEMPLATES["find_ticked_phase"])
    start = (int(encoding.offset[column_index]) + MISSING * tick) % (step * n_levels)
    common = gcd(tick, step)
    lengths = ", ".join(str(length // common) for length in (tick, start, step))
    return f"${{name}}_phase(x[{column_index}], {lengths}, {n_levels})"


def _add_key_search(writer: CodeWriter, lookup: Lookup, value: str) -> str:
    column_index = lookup.column
    keys = lookup.keys
    tolerance = lookup.tolerance
    name = writer.fields["name"]
    kind = "float" if keys.dtype == np.float32 else writer.fields["input"]
    order = keys.argsort()
    suffix = f"{lookup.kind}_{column_index}"
    result = "low"
    purpose = f"The maximum value of each level of column {column_index}."
    writer.add_table(f"keys_{suffix}", keys[order] + tolerance, purpose, kind)
    if lookup.kind != "interval":
        if (np.diff(order) < 0).any():  # ordered categories need not be sorted
            writer.add_table(f"levels_{column_index}", order, "The level of each key.")
            result = f"{name}_levels_{column_index}(low)"
        width = writer.format_literal(2 * tolerance) if keys.dtype.kind == "f" else 2 * tolerance
        matches = f"- {width} <=" if tolerance else "=="
        is_known = f"low < {len(keys)} && ({kind}){name}_keys_{suffix}(low) {matches} value"
        result = f"{is_known} ? {result} : {lookup.n_levels}"
    writer.add_code(
        COMMON_TEMPLATES["find_key"], suffix=suffix, key=kind, n_keys=len(keys), result=result
    )
    return f"${{name}}_find_{suffix}(({kind}){value})"


def emit_encoded_coordinates(
    writer: CodeWriter,
    coordinates: FoldedMap,
    schema: InputSchema,
    prefix: str,
    statement_format: str,
    zero: int = 0,
) -> list[str]:
    """Return statements that apply `statement_format` to a coordinate's index and value.

    They cover the coordinates after the numeric ones, and call ``name_is_missing``. `zero` is the
    value of a missing-value indicator for a value that is present.
    """
    lines = []
    n_numeric = len(coordinates.numeric_columns)
    coordinate_indices = iter(range(n_numeric, coordinates.n_dims))
    for column, step in zip(coordinates.indicator_columns, coordinates.steps, strict=True):
        value = f"${{name}}_is_missing(&x[{column}]) ? {writer.format_literal(step)} : {zero}"
        lines.append(statement_format.format(next(coordinate_indices), value))
        writer.mechanisms["indicator"] += 1
    for lookup in coordinates.lookups:
        suffix = f"{prefix}{lookup.kind}_{lookup.column}"
        is_component = coordinates.projection is not None
        column_name = f"component {lookup.column}" if is_component else schema.names[lookup.column]
        purpose = (
            f"The encoding of each {lookup.kind} of {quote_for_comment(column_name)}, then of any "
            "other value."
        )
        writer.add_table(suffix, lookup.table, purpose)
        if is_component:
            level = _add_key_search(
                writer, lookup, f"${{name}}_{prefix}project(x, {lookup.column})"
            )
            writer.mechanisms["lookup of a component"] += 1
        else:
            level = add_level_search(writer, lookup, schema)
        lines.append(f"i = (${{name}}_index)({level});")
        writer.mechanisms[f"lookup of {lookup.kind}"] += 1
        writer.mechanisms["lookup coordinate"] += lookup.n_dims
        for dim in range(lookup.n_dims):
            lines.append(
                statement_format.format(next(coordinate_indices), f"${{name}}_{suffix}(i, {dim})")
            )
    return lines


def get_column_expression(writer: CodeWriter, prefix: str, columns: Array, index: str) -> str:
    """Return a C expression for ``columns[index]``."""
    if np.array_equal(columns, range(len(columns))):
        return index
    writer.add_table(f"{prefix}column", columns, "The columns to read.")
    return f"{writer.fields['name']}_{prefix}column({index})"
