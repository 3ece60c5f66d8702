"""Formats of numbers, durations and dates, each of which converts a whole column of text."""

import re
from contextlib import suppress
from unicodedata import normalize

import numpy as np
import pandas as pd

from .._checks import Array
from ._calendar import to_seconds

NA_STRINGS = frozenset(("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none"))
BOOLEAN_STRINGS = {"false": 0.0, "true": 1.0}
FORMATS = {"number": ["decimal point", "decimal comma"], "duration": ["h:mm", "h:mm:ss"]}
TO_ASCII = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{RIGHT SINGLE QUOTATION MARK}", "--'")
SWAP_MARKS = str.maketrans(".,", ",.")
AMOUNT = re.compile(  # prefix, digits and suffix; in "451.-", the dash stands for zero cents
    r"([(+-]?(?:[^\w\s.,#()+-]|[A-Z]{1,2}\$|[A-Z]{3} )? ?[(+-]?)(?=\.?\d)"
    r"((?:[1-9]\d{0,2}(?:(?:,\d\d)*[, ']\d{3})+|\d*)(?:\.(?:-+|\d*))?+(?:[eE][+-]?\d+)?)"
    r"(\)? ?(?:[^\d\s.,:()\]+/_-][^\d\s]{0,7}[23]?(?: [a-z]{2})?)?[)-]?)"
)
CLOCK = r"(?<!\d)\d\d?:\d\d(?P<seconds>:\d\d(?P<fraction>[.,]\d+)?)?(?P<half> ?[AaPp][Mm])?"
DURATION = re.compile(  # pandas misparses other forms, such as "1,5h" and "PT1.5H"
    rf"(?P<hms>-?\d+:[0-5]\d:[0-5]\d(\.\d+)?)|(?P<hm>\d+:\d\d)"
    rf"|(?P<clock>{CLOCK}(Z|[+-]\d\d:\d\d)?)"
    r"|(?P<units>-?(\d+(\.\d+)? ?[dhms][a-z]*,? ?)+(\+?\d+:[\d:.]+)?|P[\dDW]*T[\dHM]*([\d.]+S)?)"
)
# Notation without a strptime code: ordinals, "Sept", a zone name in brackets, quarters, "GMT+2".
SHORTHAND = re.compile(
    r"(?<=\d)(st|nd|rd|th)\b|(?<=Sep)t\b| \([A-Za-z ]+\)$|-?Q(?P<quarter>[1-4])$"
    r"|(?:(?<=:\d\d|GMT|UTC)|(?<=:\d\d ))(?P<sign>[+-])(?P<hours>\d(?=:\d\d$)|\d\d?$):?"
)
DATE_CODES = {  # in the order of substitution
    r"^\d{8}T\d{6}": "%Y%m%dT%H%M%S",
    # %z never matches an abbreviation, which is right: CST names three zones.
    r"(%[MSfp] ?(GMT|UTC)?)([+-]\d\d:?\d\d$|Z$|(?<= )(?!GMT|UTC)[A-Z]{2,5}\b)": r"\1%z",
    r"\b(mon|tues|wednes|thurs|fri|satur|sun)day\b": "%A",
    r"\b(mon|tue|wed|thu|fri|sat|sun)\b": "%a",
    r"(jan|febr)uary|march|april|june|july|august|(septem|octo|novem|decem)ber": "%B",
    r"jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec": "%b",
    r"(?<!\d)(1[6-9]\d\d|2[0-2]\d\d|9999|0001)(?!\d)": "%Y",
}
# Candidate field orders for each sequence of month names (b), years (Y) and short numbers (#).
FIELD_ORDERS = {"###": "dmy,mdy,ymd", "##Y": "dm,md", "Y##": "md", "#b#": "dy", "b##": "dy"}
FIELD_ORDERS |= {"b#": "y,d", "#b": "y,d", "#Y": "m", "Y#": "m", "bY": "", "Yb": "", "Ym": ""}
FIELD_ORDERS |= {"#bY": "d", "b#Y": "d", "Yb#": "d"}
TIME_PART = re.compile(r"[ T:,]*%[HI](:?%[MS]|[.,]%f| ?(%[pz]|GMT|UTC))*")


def is_missing_text(text: str) -> bool:
    return not text.strip("?._-\N{EN DASH}\N{EM DASH}") or text.casefold() in NA_STRINGS


def parse_plain_number(text: str) -> float | None:
    """Parse a number or a boolean as `read_csv` does, or return None."""
    with suppress(ValueError):
        return None if "_" in text else float(text)
    return BOOLEAN_STRINGS.get(text.casefold())


def split_amount(text: str, format: str) -> tuple[float, str | None]:
    """Return the value and the unit of a number, or NaN and None if it has another format."""
    text = normalize("NFKC", text).translate(TO_ASCII)
    if not (match := AMOUNT.fullmatch(text.translate(SWAP_MARKS) if "comma" in format else text)):
        return np.nan, None
    marks = text[: match.end(1)] + text[match.start(3) :]
    magnitude = float(re.sub("[, ']|-+$", "", match[2]))
    is_negative = "-" in marks or ("(" in match[1] and ")" in marks)
    return -magnitude if is_negative else magnitude, marks.strip("()+- ")


def parse_durations(texts: Array, format: str) -> Array:
    """Return seconds, or NaN. A time of day is the duration since midnight."""
    forms = np.array([match and match.lastgroup for match in map(DURATION.fullmatch, texts)])
    is_clock = (forms == "clock") | (forms == "hm") & (format == "h:mm")
    is_timedelta = (forms == "units") | (forms == "hms") & (format == "h:mm:ss")
    timedeltas = [text.replace("d", "D") for text in np.where(is_timedelta, texts, "")]
    values = to_seconds(pd.Series(pd.to_timedelta(timedeltas, errors="coerce")))
    values[is_clock] = parse_dates("1970-01-01 " + texts[is_clock], "%Y-%m-%d")
    return values


def parse_dates(texts: Array, format: str) -> Array:
    """Return seconds since 1970, or NaN. The time of day may differ from that of `format`."""
    values = np.full(len(texts), np.nan)
    unparsed = np.flatnonzero((texts != "now") & (texts != "today"))  # which pandas would accept
    while len(unparsed):
        batch = texts[unparsed]
        variants = [f for f in list_date_formats(batch[0]) if _strip_time(f) == _strip_time(format)]
        if SHORTHAND.search(batch[0]):
            batch = np.array([SHORTHAND.sub(expand_shorthand, text) for text in batch], object)
        dates = pd.to_datetime(batch, format=[*variants, format][0], errors="coerce", utc=True)
        values[unparsed] = to_seconds(pd.Series(dates))
        unparsed = unparsed[dates.isna() & dates.notna().any()]
    return values


def list_date_formats(text: str) -> list[str]:
    """Return the strptime formats with the layout of a text: one for each order of its fields."""
    layout = SHORTHAND.sub(expand_shorthand, text).replace("%", "#")
    layout = re.sub(CLOCK, _format_clock, layout, count=1)
    for pattern, code in DATE_CODES.items():
        layout = re.sub(pattern, code, layout, count=1, flags=re.IGNORECASE)
    template = re.sub(r"(?<!\d)\d\d?(?!\d)", "%{}", layout)
    fields = "".join(re.findall("%([Ybm{])", template.replace("%B", "%b"))).replace("{", "#")
    is_date = re.fullmatch(r"(%\w|%\{\}|[ ,.:/T-]|GMT|UTC)+", template) and fields in FIELD_ORDERS
    return [template.format(*order) for order in FIELD_ORDERS[fields].split(",")] if is_date else []


def expand_shorthand(match: re.Match[str]) -> str:
    if match["hours"]:
        return f"{match['sign']}{match['hours']:0>2}:{'' if ':' in match[0] else '00'}"
    return f"-{3 * int(match['quarter']) - 2:02}" if match["quarter"] else ""


def _strip_time(format: str) -> str:
    return TIME_PART.sub("", format).replace("%B", "%b")  # "May" is both


def _format_clock(clock: re.Match[str]) -> str:
    seconds = ":%S" * bool(clock["seconds"]) + re.sub(r"\d+", "%f", clock["fraction"] or "")
    return f"%I:%M{seconds}{clock['half'][:-2]}%p" if clock["half"] else f"%H:%M{seconds}"
