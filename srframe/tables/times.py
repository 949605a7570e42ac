"""Dates and clock times as numbers.

A column of them becomes the time since its first, and its header says so, as in
"date [days since 2024-03-01]". That is all that a later table needs to be read alike.
"""

import re
import warnings
from itertools import islice
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.expr.units import parse_unit
from srframe.tables.cells import CLOCK, DATE, Cells, is_time
from srframe.tables.headers import SINCE
from srframe.tables.table import Column

_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w{1,3}[-/. ])(\d\d)\b")
_TIME_OF_DAY = re.compile(r"[T, ]+\d\d?:\d\d.*")
_SECONDS = {"days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_LEAST_UNITS = 3  # The unit is the largest of which the times span this many.
_MOST_FORMATS = 4


def holds_times(column: Column) -> bool:
    """Whether the column looks like dates or clock times. It imports nothing heavy."""
    cells = column.cells
    if cells.times is not None:
        return True
    if cells.text is None:
        return "date" in column.header.lower() and _are_packed_dates(column.values)
    sample = list(islice(filter(None, cells.text), 9))
    matches = sum(map(is_time, sample))
    return 2 * matches > len(sample) and 2 * np.isfinite(column.values).sum() < len(column.values)


def times_of(column: Column) -> np.ndarray:
    """Dates as datetime64 and clock times as timedelta64, with NaT for any other cell."""
    if column.cells.times is not None:
        return column.cells.times
    import pandas as pd

    rows, distinct = pd.factorize(column.labels())
    texts = pd.Series(distinct, dtype=object)
    is_clock = 2 * sum(bool(CLOCK.fullmatch(text)) for text in distinct[:9]) > len(distinct[:9])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Both orders of day and month are tried on purpose.
        return (_clock_times(texts) if is_clock else _dates(texts, column.header))[rows]


def as_elapsed(column: Column, unit: str | None = None) -> Column:
    """The time since the column's first, in `unit` or else in one that suits its span."""
    times = times_of(column)
    if not len(known := times[~np.isnat(times)]):
        raise InputError(f"Cannot read the dates in {column.header!r}. Write them like 2024-03-01.")
    first, span = known.min(), _in_seconds(np.ptp(known))
    unit = unit or next((u for u, s in _SECONDS.items() if span >= _LEAST_UNITS * s), "seconds")
    if times.dtype.kind == "M":
        origin = str(first.astype("datetime64[us]").item()).removesuffix(" 00:00:00")
    else:  # A stopwatch's zero means something. Midnight, long before the first row, does not.
        start = int(_in_seconds(first)) if _in_seconds(first) > span else 0
        origin = f"{start // 3600}:{start // 60 % 60:02}:{start % 60:02}"
    return elapsed_as_in(f"{column.header} [{unit} since {origin}]".strip(), column, times)


def elapsed_as_in(header: str, column: Column, times: np.ndarray) -> Column:
    """The times in the unit, and from the origin, that `header` states."""
    stated = SINCE.search(header)
    is_clock = times.dtype.kind == "m"
    if not stated or is_clock != bool(CLOCK.fullmatch(stated["origin"])):
        kind = "clock times" if is_clock else "dates"
        raise InputError(f"{column.header!r} holds {kind}, but the formula is for {header!r}.")
    origin = times_of(
        Column(header, Cells(np.array([np.nan]), np.array([stated["origin"]], object)))
    )
    unit = 1.0 * parse_unit(stated["unit"])
    if not unit.is_compatible_with("s"):
        raise InputError(f"{column.header!r} holds times, so its unit cannot be {stated['unit']}.")
    values = _in_seconds(times - origin[0]) / unit.m_as("s")
    text = column.cells.text
    unread = None if text is None else np.where(np.isnan(values), text, np.array(None))
    return Column(header, Cells(values, unread if unread is not None and any(unread) else None))


def refuse_midnight(column: Column) -> None:
    """Clock times without dates are in the wrong order once they pass midnight."""
    times = times_of(column)
    if times.dtype.kind == "m":
        steps = np.diff(_in_seconds(times[~np.isnat(times)]))
        back = steps[steps < 0]
        if 0 < len(back) < len(steps) / 2 and (back < -_SECONDS["days"] / 2).all():
            raise InputError(f"The times in {column.header!r} pass midnight. Add their dates.")


def _in_seconds(times: Any) -> Any:
    return times / np.timedelta64(1, "s")


def _are_packed_dates(values: np.ndarray) -> bool:
    """As in 20240301."""
    known = values[np.isfinite(values)]
    year, month, day = known // 10_000, known // 100 % 100, known % 100
    is_date = (abs(year - 2000) < 200) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))
    return bool(len(known) and is_date.all())


def _clock_times(texts: Any) -> np.ndarray:
    """Two fields are hours and minutes, unless the second has a fraction."""
    import pandas as pd

    fields = r"^(-?)(\d+):(\d\d)(?::(\d\d))?(?:[.,](\d+))? ?([ap]m)?$"
    parts = texts.str.extract(fields, flags=re.IGNORECASE)
    sign, first, second, third, fraction, half = (parts[place] for place in range(6))
    first = first.astype(float)
    first = first.where(half.isna(), first % 12 + 12 * (half.fillna("").str.lower() == "pm"))
    seconds = (60 * first + second.astype(float)) * np.where(third.isna() & fraction.notna(), 1, 60)
    seconds += third.astype(float).fillna(0) + ("0." + fraction.fillna("0")).astype(float)
    return pd.to_timedelta(seconds.where(sign != "-", -seconds), unit="s").to_numpy()


def _dates(texts: Any, header: str) -> np.ndarray:
    sample = next((text for text in texts if DATE.fullmatch(text)), "")
    if not re.match(r"\d\d?([-/.]) ?\d\d?\1", sample):
        return _dates_in_order(texts, day_first=False)
    day_first = _dates_in_order(texts, day_first=True)
    if re.match(r"\d+\.", sample):  # Nobody who writes points puts the month first.
        return day_first
    month_first = _dates_in_order(texts, day_first=False)
    by_day, by_month = ~np.isnat(day_first), ~np.isnat(month_first)
    if (by_day & ~by_month).any() != (by_month & ~by_day).any():
        return day_first if by_day.sum() > by_month.sum() else month_first
    if len(doubtful := np.flatnonzero((by_day | by_month) & (day_first != month_first))):
        raise InputError(
            f"In {header!r}, dates such as {texts[doubtful[0]]!r} may have the day or the month "
            "first. Write them like 2024-03-01."
        )
    return day_first


def _dates_in_order(texts: Any, day_first: bool) -> np.ndarray:
    """Programs leave out a time of 0:00, so a column may need more than one format."""
    import pandas as pd

    dates = pd.to_datetime(
        texts.where(texts.str.match(r"\d{4}")), format="ISO8601", errors="coerce", utc=True
    )
    dates, tried = dates.dt.as_unit("us"), set()
    for _ in range(_MOST_FORMATS):
        left = texts[dates.isna()]
        forms = (_format_of(text, day_first) for text in islice(filter(DATE.fullmatch, left), 50))
        if (form := next((form for form in forms if form and form not in tried), None)) is None:
            break
        tried.add(form)
        found = pd.to_datetime(left, format=form, errors="coerce", utc=True)
        dates = dates.fillna(found.dt.as_unit("us"))
    return dates.dt.tz_localize(None).to_numpy()


def _format_of(text: str, day_first: bool) -> str | None:
    """pandas guesses formats, but none for a short year, a lone month or most times with PM."""
    from pandas.tseries.api import guess_datetime_format

    clock = ""
    if text[-2:].upper() in ("AM", "PM") and (time := _TIME_OF_DAY.search(text)):
        clock = re.sub(r"\d+:\d+", "%I:%M", time[0][:-2], count=1)
        text, clock = text[: time.start()], re.sub(r":\d+", ":%S", clock) + "%p"
    if month := re.fullmatch(r"(\d+|[A-Za-z]+)([-/ ])\d{4}", text):
        return f"%{'m' if month[1].isdigit() else 'b' if len(month[1]) == 3 else 'B'}{month[2]}%Y"
    form = guess_datetime_format(_SHORT_YEAR.sub(r"\g<1>20\2", text), dayfirst=day_first)
    if not form or (re.match(r"%[dm].+%[dm].+%Y", form) and form.startswith("%d") != day_first):
        return None
    return (form.replace("%Y", "%y") if _SHORT_YEAR.match(text) else form) + clock
