"""Type inference for text columns.

A column is numeric, a duration or a date if one format parses all of its values. Otherwise it is
categorical, unless it has high cardinality and nearly all values parse. That raises an error, as
does a column that two formats parse to different values.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from time import strptime
from unicodedata import category as character_class

import numpy as np
import pandas as pd

from .._checks import Array
from . import _text_formats
from ._calendar import YEAR, find_timezone
from ._columns import Column
from ._text_formats import SHORTHAND, expand_shorthand

N_SAMPLED = 200  # values from which the kind and the format of a column are inferred
ERROR_HINTS = {
    "number": "Convert it, for example with na_values=, decimal= or thousands= in read_csv.",
    "duration": "Convert it, for example with pd.to_timedelta.",
    "date": "Convert it, for example with pd.to_datetime and its format=.",
}
AMBIGUITIES = {
    "number": "whether it has the decimal point or the decimal comma in",
    "duration": "whether a clock with one colon counts hours or minutes in",
    "date": "whether it has the day first or the month first, or which is the year and century, in",
}


class ParseError(ValueError):
    def __init__(self, problem: str, values: Array) -> None:
        super().__init__(f"{problem} the values {list(values[:5])}")
        self.values = values


def infer_column_type(
    texts: list[str], is_high_cardinality: bool, may_be_codes: bool
) -> tuple[Column, Array] | None:
    """Return the type and the values of distinct strings, or None if they are categories."""
    is_padded = all(map(str.isdigit, texts)) and any(t[0] == "0" and t[1:] for t in texts)
    sample = texts[:: len(texts) // N_SAMPLED + 1]
    error_message = None
    for kind in ERROR_HINTS if texts and not (is_padded and may_be_codes) else ():
        if (fraction := np.mean([_matches_kind(kind, text) for text in sample])) < 0.8:
            continue
        try:
            column, values = parse_texts(texts, Column(kind), is_fit=True)
        except ParseError as error:
            # Categories would not generalize to new dates, even if there are few.
            is_date = kind == "date" and fraction == 1
            if is_date or (is_high_cardinality and not _has_code_values(kind, texts, error.values)):
                error_message = f"looks like {kind}s, but {error}. {ERROR_HINTS[kind]}"
            continue
        # A few values such as 4WD are categories: FWD may occur later.
        return (column, values) if is_high_cardinality or not column.unit.isalpha() else None
    if error_message:
        raise ValueError(error_message)
    return None


def parse_texts(texts: list[str], column: Column, is_fit: bool = False) -> tuple[Column, Array]:
    """Return `column` with the format that `texts` determine, and their values."""
    texts_array = np.array(texts, object)
    formats = [column.format] if column.format else _text_formats.FORMATS.get(column.kind, [])
    if not texts or (column.kind == "number" and formats[0] == "decimal point"):
        values = np.array([_text_formats.parse_plain_number(text) for text in texts], float)
        if not np.isnan(values).any():
            return column, values
    if column.kind == "number":
        column, values_by_format = _read_numbers(texts_array, formats, column, is_fit)
    elif column.kind == "date":
        values_by_format = _read_dates(texts_array, column.format)
    else:
        values_by_format = {
            format: _text_formats.parse_durations(texts_array, format) for format in formats
        }
    best, *other_formats = sorted(
        values_by_format, key=lambda format: np.isnan(values_by_format[format]).sum()
    )
    if (is_unparsed := np.isnan(values := values_by_format[best])).any():
        raise ParseError(f"the format {best!r} does not fit", texts_array[is_unparsed])
    alternatives = [
        values_by_format[format]
        for format in other_formats
        if not np.isnan(values_by_format[format]).any()
    ]
    differs = np.any([alternative != values for alternative in alternatives], axis=0)
    if differs.any() or (is_fit and "%y" in best and np.ptp(values) > 50 * YEAR):
        examples = texts_array[np.argsort(~differs, stable=True)] if alternatives else texts_array
        raise ParseError(f"nothing determines {AMBIGUITIES[column.kind]}", examples)
    timezone = find_timezone(texts_array, values) if is_fit and "%z" in best else None
    return replace(column, format="" if alternatives else best, timezone=timezone), values


def _matches_kind(kind: str, text: str) -> bool:
    if kind == "number":
        units = (
            _text_formats.split_amount(text, format)[1] for format in _text_formats.FORMATS[kind]
        )
        return _text_formats.parse_plain_number(text) is not None or any(
            unit is not None for unit in units
        )
    for format in _text_formats.list_date_formats(text) if kind == "date" else ():
        with suppress(ValueError):  # with a clock, even a date in an unknown zone counts
            return ":" in text or bool(strptime(SHORTHAND.sub(expand_shorthand, text), format))
    return kind == "duration" and bool(_text_formats.DURATION.fullmatch(text))


def _read_numbers(
    texts_array: Array, formats: list[str], column: Column, is_fit: bool
) -> tuple[Column, dict[str, Array]]:
    amounts = np.array(
        [[_text_formats.split_amount(text, f) for text in texts_array] for f in formats], object
    )
    values_by_format = amounts[..., 0].astype(float)
    units = amounts[..., 1]
    counts = Counter(units[~np.isnan(values_by_format)])
    if is_fit and counts:
        column = replace(column, unit=counts.most_common(1)[0][0])
    for unit in counts.keys() - {column.unit}:
        # Zero is the same in any unit. After the fit, a unit may be left out or a currency added.
        if is_fit or (unit and (column.unit or character_class(unit[-1]) != "Sc")):
            values_by_format[(units == unit) & (values_by_format != 0)] = np.nan
    point = values_by_format[0]
    comma = values_by_format[-1]
    if not is_fit:  # 1.234 alone is parsed as a float, so it must be in any batch
        comma[
            [_text_formats.parse_plain_number(text) is not None for text in texts_array]
            & (point != comma)
        ] = np.nan
    if np.count_nonzero((point == comma) & (abs(point) >= 100)) > 1:
        comma[(abs(comma) < abs(point)) & (point % 10 == 0)] = np.nan  # 1,230 beside 450 and 999
    return column, dict(zip(formats, values_by_format, strict=True))


def _read_dates(texts_array: Array, stored_format: str) -> dict[str, Array]:
    sample = texts_array[:: len(texts_array) // N_SAMPLED + 1]
    layouts = Counter(tuple(_text_formats.list_date_formats(text)) for text in sample)
    formats = list(layouts.most_common(1)[0][0]) or [stored_format or "%Y-%m-%d"]
    formats = [f for f in formats if _get_order(f) == _get_order(stored_format)] or formats
    # Discard formats on the sample before parsing the whole column.
    fitting = [f for f in formats if not np.isnan(_text_formats.parse_dates(sample, f)).any()]
    values_by_format = {
        format: _text_formats.parse_dates(texts_array, format) for format in fitting or formats
    }
    if len(fitting) > 1 and _get_order(fitting[-1]) == "ymd":
        # Reject year-first for 13/04/21, unless its range is similar or its days are monthly.
        first, *_, year_first = values_by_format.values()
        is_monthly = pd.to_datetime(year_first, unit="s").day.isin([1, 15, 28, 29, 30, 31]).all()
        if np.ptp(year_first) > 2 * np.ptp(first) and not is_monthly:
            del values_by_format[fitting[-1]]
    return values_by_format


def _get_order(format: str) -> str:
    return re.sub("(?<=.)Y", "y", "".join(re.findall("%([dmyY])", format)))


def _has_code_values(kind: str, texts: list[str], unparsed: Array) -> bool:
    """Return whether values such as 7+, C536379 or 10.0.0.1 identify the column as codes."""
    with_digits = [t for t in unparsed if any(map(str.isdigit, t))]
    parsed = set(texts) - set(unparsed)
    if kind == "number" and with_digits and parsed and all(map(str.isalnum, parsed)):
        return True
    is_code = [not any(_matches_kind(k, t) for k in ERROR_HINTS) for t in with_digits[:N_SAMPLED]]
    return sum(is_code) > 1 + 0.02 * min(len(texts), 25 * N_SAMPLED)  # one is a typing error
