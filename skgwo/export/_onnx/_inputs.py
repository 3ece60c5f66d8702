"""ONNX nodes that read a graph's inputs, as `_parsing` reads a table."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
from onnx import TensorProto

from ..._checks import Array
from ..._features import Lookup
from ..._parsing import (
    BOOLEAN_STRINGS,
    CYCLES,
    DAY,
    NA_STRINGS,
    Column,
    get_canonical_key,
    get_casefolded_key,
    parse_plain_number,
)
from .._export_model import ExportModel
from .._folding import get_numeric_keys
from ._graph import Graph

# Patterns keep to the syntax that RE2 and Python's re share. This is what str.strip removes.
SPACE = "[" + "".join(filter(str.isspace, map(chr, range(0x3001)))) + "]*"
MAX_PATTERN_LENGTH = 4000


class Input(NamedTuple):
    name: str
    element_type: int


class InputReader:
    """Read columns from one input for each, by column index, or from the matrix at key None."""

    def __init__(
        self, graph: Graph, export_model: ExportModel, inputs: dict[int | None, Input]
    ) -> None:
        self._graph = graph
        self._export_model = export_model
        self._inputs = inputs
        self._matrix = self._concatenate_inputs([inputs[None]]) if None in inputs else None

    def add_numeric_columns(self, columns: Array) -> str:
        """Add a matrix of some columns."""
        if self._matrix is None:
            return self._concatenate_inputs([self._inputs[index] for index in columns.tolist()])
        if len(columns) == self._export_model.n_columns:
            return self._matrix
        return self._graph.add_node("Gather", self._matrix, columns, axis=1)

    def add_levels(self, lookup: Lookup, components: str | None) -> str:
        """Add ``Lookup.find_levels``, as the last level minus the offset of the matching level.

        With `components`, the lookup's column is one of those.
        """
        graph = self._graph
        column_index = lookup.column
        n = lookup.n_levels
        column = self._export_model.columns.get(column_index, Column())
        is_text = components is None and column.is_text
        if is_text:
            matches, distances = self._match_text(column, self._inputs[column_index].name)
        else:
            index = np.array([column_index])
            values = (
                self.add_numeric_columns(index)
                if components is None
                else graph.add_node("Gather", components, index, axis=1)
            )
            matches = self._match_numbers(lookup, column, values)
            distances = n - np.arange(n, dtype=float)
        distance = graph.add_node(
            "MatMul", graph.add_node("Cast", matches, to=graph.precision), distances
        )
        return graph.add_node(
            "Cast", graph.add_node("Sub", float(n), distance), to=TensorProto.INT64
        )

    def add_zeros(self) -> str:
        """Add the level 0 for each row."""
        first_input = next(iter(self._inputs.values())).name
        shape = self._graph.add_node(
            "Gather", self._graph.add_node("Shape", first_input), np.array([0])
        )
        return self._graph.add_node("Expand", np.array([0]), shape)

    def _concatenate_inputs(self, inputs: list[Input]) -> str:
        parts = [self._graph.add_cast(*part, self._graph.precision) for part in inputs]
        return self._graph.add_node("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def _match_text(self, column: Column, source: str) -> tuple[str, Array]:
        """One pattern per bit of the distance, so that many categories take few nodes."""
        graph = self._graph
        n = len(column.categories)
        flags = []
        distances = []
        weights = n - np.arange(n)
        # A preferred spelling matches in any case, so the other spellings add the difference.
        for index in column.preferred:
            group = column.by_casefolded_key[get_casefolded_key(column.categories[index])]
            weights[[other for other in group if other != index]] -= weights[index]
        for bit in (sign << power for power in range(n.bit_length()) for sign in (1, -1)):
            has_bit = (weights * bit > 0) & (abs(weights) & abs(bit) > 0)
            patterns = [
                _make_category_pattern(column, index) for index in np.flatnonzero(has_bit).tolist()
            ]
            for union in _iter_pattern_unions(patterns):
                flags.append(
                    graph.add_node("RegexFullMatch", source, pattern=f"{SPACE}(?:{union}){SPACE}")
                )
                distances.append(bit)
        return graph.add_node("Concat", *flags, axis=1), np.array(distances, float)

    def _match_numbers(self, lookup: Lookup, column: Column, values: str) -> str:
        graph = self._graph
        keys = lookup.keys
        if lookup.kind in CYCLES:
            phases = _add_phases(graph, lookup, values)
            return graph.add_node("Equal", phases, np.arange(lookup.n_levels, dtype=float))
        if lookup.kind == "interval":
            is_above = graph.add_node("Greater", values, np.append(-np.inf, keys))
            return graph.add_node(
                "And", is_above, graph.add_node("LessOrEqual", values, np.append(keys, np.inf))
            )
        if lookup.kind == "id":
            return graph.add_node(
                "LessOrEqual",
                graph.add_node("Abs", graph.add_node("Sub", values, keys)),
                lookup.tolerance,
            )
        keys = get_numeric_keys(column)
        precision = TensorProto.FLOAT if keys.dtype == np.float32 else graph.precision
        padded = np.append(keys, [np.nan] * (None in column.categories))
        matches = graph.add_node(
            "Equal", *(graph.add_node("Cast", part, to=precision) for part in (values, padded))
        )
        if None in column.categories:
            matches = graph.add_node(
                "Or",
                matches,
                graph.add_node("And", graph.add_node("IsNaN", values), np.isnan(padded)),
            )
        return matches


def _add_phases(graph: Graph, lookup: Lookup, seconds: str) -> str:
    """Add the nodes of `to_local_seconds` and `compute_phases`."""

    def floor_divide(integers: str, divisor: float) -> str:
        # Adding 0.5 keeps a multiplication by the reciprocal from crossing an integer.
        return graph.add_node(
            "Floor", graph.add_node("Div", graph.add_node("Add", integers, 0.5), float(divisor))
        )

    def take_remainder(integers: str, divisor: float) -> str:
        return graph.add_node(
            "Sub", integers, graph.add_node("Mul", floor_divide(integers, divisor), float(divisor))
        )

    starts, offsets = lookup.utc_offsets.T
    local = graph.add_node("Add", graph.add_node("Floor", seconds), offsets[0])
    if len(starts) > 1:
        has_started = graph.add_node(
            "Cast", graph.add_node("GreaterOrEqual", seconds, starts[1:]), to=graph.precision
        )
        local = graph.add_node("Gemm", has_started, np.diff(offsets)[:, None], local)
    step, n_levels = CYCLES[lookup.kind]
    if lookup.kind != "month":
        return take_remainder(floor_divide(local, step), n_levels)
    # Count from 1 March 2000, so that a leap day ends its 400 years, its century and its year.
    days = graph.add_node("Sub", floor_divide(local, DAY), 11_017.0)
    for period in (146_097, 1461):  # the days in four centuries, and in four years
        days = floor_divide(
            take_remainder(graph.add_node("Add", graph.add_node("Mul", days, 4.0), 3.0), period), 4
        )
    return take_remainder(
        floor_divide(graph.add_node("Add", graph.add_node("Mul", days, 5.0), 308.0), 153), n_levels
    )


def _iter_pattern_unions(patterns: list[str]) -> Iterator[str]:
    """Join the patterns in runs that a runtime's regular expressions have the memory for."""
    runs = np.cumsum([len(pattern) for pattern in patterns]) // MAX_PATTERN_LENGTH
    for _, run in groupby(zip(runs, patterns, strict=True), key=lambda pair: pair[0]):
        yield "|".join(pattern for _, pattern in run)


def _make_category_pattern(column: Column, index: int) -> str:
    """Match the texts for which `Column.find_category` gives this index."""
    category = column.categories[index]
    text = "" if category is None else str(category)
    forms = [_escape_pattern(normalize(form, text)) for form in ("NFC", "NFD")]
    if (
        len(column.by_casefolded_key[get_casefolded_key(text)]) > 1
        and index not in column.preferred
    ):
        return "|".join(dict.fromkeys(forms))
    forms.append(_escape_pattern(text.casefold()))
    if len(column.by_canonical_key[get_canonical_key(category)]) == 1:
        if get_canonical_key(category) is None:
            forms += map(_escape_pattern, ("", *sorted(NA_STRINGS)))
        elif (number := parse_plain_number(text)) is not None and abs(number) < 2**53:
            forms += [
                _make_number_pattern(number),
                *(name for name in BOOLEAN_STRINGS if BOOLEAN_STRINGS[name] == number),
            ]
    return "(?i:" + "|".join(dict.fromkeys(forms)) + ")"


def _make_number_pattern(number: float) -> str:
    """Match a number with any zeros before and after it."""
    integer_part, _, fraction = np.format_float_positional(abs(number), trim="-").partition(".")
    digits = rf"0*{integer_part}\.{fraction}0*" if fraction else rf"0*{integer_part}(?:\.0*)?"
    return ("-" if number < 0 else r"\+?") + digits


def _escape_pattern(text: str) -> str:
    return re.sub(r"[\x00-/:-@\[-`{-\x7f]", lambda match: f"\\x{ord(match[0]):02x}", text)
