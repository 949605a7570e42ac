"""Tables in memory: NumPy's arrays, and through Narwhals the frames of any library."""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from srframe.errors import InputError
from srframe.tables.cells import Cells, Style, parse_cells, with_spellings


def named_columns(data: Any) -> list[tuple[str, Any]] | None:
    """The columns of a frame, a mapping or a structured array. None for anything else."""
    if isinstance(data, Mapping) and not hasattr(data, "shape"):  # A sparse matrix may be a dict.
        return [(_header(label), values) for label, values in data.items()]
    if isinstance(data, np.ndarray):
        return [(name, data[name]) for name in data.dtype.names] if data.dtype.names else None
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise InputError(f"Give the columns distinct names. {error}") from None
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if hasattr(frame, "schema") and hasattr(frame, "__arrow_c_stream__") and frame is data:
        frame = nw.from_arrow(data, backend="pyarrow")  # Such as a batch of records.
    if not isinstance(frame, nw.DataFrame):
        return None
    return [(_header(series.name), series) for series in frame.iter_columns()]


def series_name(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return None if name is None or name == "" else _header(name)


def array_of(values: Any, is_label: bool = False) -> Any:
    """A series or a masked array as a plain one, with NaN, NaT or None for what is missing.

    Anything else is returned as it is. Whole numbers keep every digit if they are labels.
    """
    if isinstance(values, np.ma.MaskedArray):
        kind, array = values.dtype.kind, values.data
        if not np.ma.is_masked(values):
            return array
        if kind in ("f" if is_label else "iuf"):
            return np.where(values.mask, np.nan, array)
        if kind in "mM":
            return np.where(values.mask, array.dtype.type("NaT"), array)
        return np.where(values.mask, np.array(None), array.astype(object))
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values[:1])):
        return array_of(np.ma.array(values), is_label)
    if values is None or isinstance(values, np.ndarray | list | tuple):
        return values
    import narwhals as nw

    series = nw.from_native(values, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        # Arrow's arrays are no series, and only their own conversion knows of nulls.
        return values.to_numpy(zero_copy_only=False) if hasattr(values, "null_count") else values
    kind = series.dtype
    is_plain = (kind.is_integer() or kind == nw.Boolean) and not series.null_count()
    if is_plain or kind in (nw.Float64, nw.Datetime, nw.Duration):
        return series.to_numpy()
    if kind.is_float() or (kind.is_integer() and not is_label):
        return np.asarray(series.to_numpy(), np.float64)
    objects = np.fromiter(series.to_list(), object, len(series))
    objects[series.is_null().to_numpy()] = None
    return objects


def cells_of(values: Any, style: Style) -> Cells:
    """One column. Text, categories, and yes and no keep their labels."""
    array = np.ravel(array_of(values, style.has_labels))
    if array.dtype.kind in ("f" if style.has_labels else "iuf"):
        return Cells(array.astype(np.float64, copy=False))
    if array.dtype.kind in "mM":
        return Cells(np.full(len(array), np.nan), times=array)
    if array.dtype.kind == "b":
        words, rows = ["False", "True"], array.astype(np.int64)
    else:
        places: dict[str, int] = {}
        rows = np.array(
            [places.setdefault(_word(x), len(places)) for x in array.tolist()], np.int64
        )
        words = list(places)
    if set(words) <= {"True", "False", ""}:
        numbers = np.array([word == "True" if word else np.nan for word in words], float)
        return Cells(numbers, spellings=np.array(words, object)).take(rows)
    cells = parse_cells(words, style)
    is_categorical = str(getattr(values, "dtype", "")).startswith(("Categorical", "Enum"))
    return (with_spellings(cells, words) if is_categorical else cells).take(rows)


def _word(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else value.name if isinstance(value, Enum) else str(value)


def _header(label: object) -> str:
    if isinstance(label, tuple):  # pandas' columns may have several levels.
        return " ".join(filter(None, map(_word, label)))
    return _word(label)
