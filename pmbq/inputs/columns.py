"""A user's data as pandas columns, which keep each cell as it was given so that an error can name it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pmbq.inputs.axes import Floats

_NUMERIC = "fiub"


def read_column(title: str, data: Any) -> pd.Series:
    """Take a scalar, a sequence, an (n, 1) array, a Series or a one-column DataFrame."""
    cells = as_cells(data, title)
    if cells.shape[1:] not in {(), (1,)}:
        raise ValueError(f"{title} has shape {cells.shape}; give one number for each node, as shape (n,).")
    cells = (
        cells.astype(np.float64).ravel() if cells.dtype.kind in _NUMERIC else np.fromiter(cells.flat, object)
    )
    labelled = isinstance(data, pd.Series | pd.DataFrame)
    column = pd.Series(cells, data.index if labelled else None, cells.dtype, title)
    column.attrs["labelled"] = labelled
    return column


def as_cells(data: Any, title: str) -> NDArray[Any]:
    """Return `data` as an array, without coercing one cell to the type of another."""
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.array(None), data.data.astype(object))
    if hasattr(data, "__array__"):
        return np.asarray(data)
    if not (data is None or isinstance(data, Sequence) or np.isscalar(data)):
        raise TypeError(f"{title} is a {type(data).__name__}; give numbers, as a list, an array or a Series.")
    if isinstance(data, list | tuple):
        data = [as_cells(row, title).tolist() if isinstance(row, np.ndarray) else row for row in data]
    return np.array(data, dtype=object)


def side_by_side(columns: Sequence[pd.Series]) -> list[pd.Series]:
    """Pair the columns by position, under the row labels of the first that had its own."""
    first = columns[0]
    labelled = [column for column in columns if column.attrs["labelled"]] or [first]
    labels = labelled[0].index
    for column in columns:
        if len(column) != len(first):
            raise ValueError(
                f"The lengths differ: {first.name} has {len(first)} rows and {column.name} has "
                f"{len(column)}. Give one entry for each node."
            )
    for other in labelled:
        if not labels.equals(other.index) and set(labels) == set(other.index):
            raise ValueError(
                f"{labelled[0].name} and {other.name} have the same row labels in a different order, so "
                "their pairing is ambiguous. Pair them by label, as in y.loc[X.index], or by position, as "
                "in y.to_numpy()."
            )
    return [column.set_axis(labels) for column in columns]


def empty(column: pd.Series) -> NDArray[np.bool_]:
    """Mark the cells that hold nothing: NaN, None, NA, a mask or a blank string."""
    return np.array(column.map(_is_empty) if column.dtype == object else column.isna(), dtype=bool)


def numbers(column: pd.Series, *, allow_minus_inf: bool = False) -> Floats:
    """Return the cells as finite floats, or name the first that is not one."""
    # Not pd.to_numeric, which takes dates for numbers and reads a string's last digits wrongly.
    values = np.array(column.map(_as_float) if column.dtype == object else column, dtype=np.float64)
    refuse(column, ~(np.isfinite(values) | (allow_minus_inf & np.isneginf(values))), _fault)
    return values


def refuse(column: pd.Series, bad: NDArray[np.bool_], fault: Callable[[Any], str]) -> None:
    """If any cell is bad, raise an error with the row and the fault of the first."""
    for label, cell in column[bad].items():
        others = f" This holds for {bad.sum()} of its {len(column)} rows." if bad.sum() > 1 else ""
        raise ValueError(f"Row {label!r} of {column.name} {fault(cell)}.{others}")


def _is_empty(cell: Any) -> bool:
    if isinstance(cell, str | bytes):
        return not cell.strip()
    return cell is np.ma.masked or pd.isna(cell) is True


def _as_float(cell: Any) -> float:
    """Return the cell's number, or NaN if it has none."""
    if cell is np.ma.masked or isinstance(
        cell, complex | np.complexfloating | np.datetime64 | np.timedelta64
    ):
        return np.nan
    try:
        return float(cell)
    except TypeError, ValueError, OverflowError:
        return np.nan


def _fault(cell: Any) -> str:
    if _is_empty(cell):
        return "is empty or NaN; fill it in, or drop the row"
    if np.isinf(value := _as_float(cell)):
        return f"is {value}; give a finite number, or drop the row"
    if isinstance(cell, complex | np.complexfloating):
        return f"is complex, {cell}; give real numbers, and integrate real and imaginary parts separately"
    shown = cell.item() if isinstance(cell, np.str_) else cell
    return f"is {shown!r:.60}, which is not a number; correct it, or drop the row"
