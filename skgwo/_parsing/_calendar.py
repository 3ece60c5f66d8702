"""Conversion of datetimes to seconds, and of seconds to calendar cycles in local time."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from .._checks import Array

DAY = 86_400
YEAR = 31_556_952  # the mean Gregorian year, in seconds
# Seconds per level, and the number of levels. Every cycle but "month" is a remainder of the
# seconds. "twelfth" is the approximate month of format version 3.
CYCLES = {
    "hour": (3600, 24),
    "weekday": (DAY, 7),
    "month": (YEAR // 12, 12),
    "twelfth": (YEAR // 12, 12),
}
ZONE_MARGIN = 30 * YEAR  # UTC offsets are stored this far beyond the training range


def compute_phases(kind: str, local_seconds: Array) -> Array:
    """Return the level of each time in one of the `CYCLES`, or NaN where it is missing."""
    step, n_levels = CYCLES[kind]
    if kind != "month":
        return np.floor(local_seconds / step) % n_levels
    days = np.floor(local_seconds / DAY)
    months = np.nan_to_num(days).astype("datetime64[D]").astype("datetime64[M]").astype(int)
    return np.where(np.isnan(days), np.nan, months % n_levels)


def to_local_seconds(seconds: Array, utc_offsets: Array) -> Array:
    """Add the offset in force at each time. The first offset also holds before its start."""
    starts, offsets = utc_offsets.T
    return seconds + offsets[np.searchsorted(starts[1:], seconds, side="right")]


def tabulate_utc_offsets(zone: tzinfo | None, first: float, last: float) -> Array:
    """Return rows of (start, offset) in seconds, one for each change of a zone's offset.

    A model stores these, so that neither it nor its exports depend on a time zone database.
    """
    if zone is None:
        return np.zeros((1, 2))

    def get_offsets(seconds: Array) -> Array:
        times = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
        return times.tz_convert(zone).tz_localize(None).asi8 - seconds

    # No zone had rules before 1800, and datetime ends with the year 9999.
    limits = np.clip([first - ZONE_MARGIN, last + ZONE_MARGIN], -170 * YEAR, 8000 * YEAR)
    days = DAY * np.arange(limits[0] // DAY, limits[1] // DAY + 1).astype(int)
    offsets = get_offsets(days)
    changes = np.flatnonzero(np.diff(offsets))
    before = days[changes]
    after = days[changes + 1]
    while (after - before > 1).any():
        midpoint = (before + after) // 2
        is_before = get_offsets(midpoint) == offsets[changes]
        before = np.where(is_before, midpoint, before)
        after = np.where(is_before, after, midpoint)
    return np.column_stack((np.append(0.0, after), offsets[np.append(0, changes + 1)]))


def find_timezone(texts: Array, seconds: Array) -> tzinfo | None:
    """Return a zone that has the UTC offsets with which these times were written, if any does."""
    offsets = {}
    for index in seconds.argsort()[:: len(seconds) // 1000 + 1]:
        if not (match := re.search(r"([+-])(\d\d?):?(\d\d)?( \(.*\))?$|Z$", texts[index])):
            return None
        minutes = 60 * int(match[2] or 0) + int(match[3] or 0)
        offsets[seconds[index]] = timedelta(minutes=-minutes if match[1] == "-" else minutes)
    if len(set(offsets.values())) == 1:
        return timezone(offsets.popitem()[1])
    for zone in map(ZoneInfo, sorted(available_timezones())):
        if all(datetime.fromtimestamp(t, zone).utcoffset() == offsets[t] for t in offsets):
            return zone
    return None


def to_seconds(times: pd.Series) -> Array:
    """Return durations, or dates since 1970 in UTC, as the same seconds in any unit."""
    values = times.to_numpy() if times.dtype.kind == "m" else _subtract_epoch(times)
    integer_seconds, remainder = np.divmod(
        values[is_valid := ~np.isnat(values)], np.timedelta64(1, "s")
    )
    result = np.full(len(values), np.nan)
    result[is_valid] = integer_seconds + remainder / np.timedelta64(1, "s")
    return result


def _subtract_epoch(dates: pd.Series) -> Array:
    return pd.to_datetime(dates, utc=True).dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")
