"""Read nodes and values as users hold them, and hand nodes back in the measure's form."""

from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pmbq.inputs.axes import Floats
from pmbq.inputs.columns import as_cells, empty, numbers, read_column, refuse, side_by_side
from pmbq.inputs.measure import Measure
from pmbq.inputs.outputs import Columns, split_noise, split_outputs

MAX_NODES = 2000
LARGEST_VALUE = 1e307  # beyond it sums overflow, and programs use such numbers to mark a failure
_SAME_CONSTANT = 1e-3  # relative: a spreadsheet may have kept only four digits

type Table = list[tuple[Any, Any]]  # (header, column) pairs; unlike a dict, it shows repeated headers


def read_nodes(measure: Measure, X: Any) -> Floats:
    """Return physical nodes as a fresh float64 array (n, d)."""
    return _nodes(
        measure, side_by_side(_node_columns(measure, X, _respelled(measure, _as_table(measure, X))))
    )


def read_outputs(measure: Measure, X: Any, y: Any, noise: Any = None) -> Any:
    """`y` as `Columns` if it holds several outputs, and else as it is. At one node, a flat list does."""
    headers = [noise] if isinstance(noise, str) else []
    if isinstance(y, str) or (split := split_outputs(y, one_node=False)) is not None:
        return y if isinstance(y, str) else split
    table = _respelled(measure, _as_table(measure, X), headers)
    return split_outputs(y, one_node=len(_node_columns(measure, X, table, headers)[0]) == 1) or y


def read_data(
    measure: Measure, X: Any, y: Any, noise: Any = None, *, allow_minus_inf: bool = False
) -> tuple[Floats, Floats, Floats | None]:
    """Return nodes (n, d), values (n,) and noise sds (n,) or None. `y` and `noise` may name columns of X.

    If `y` is `Columns`, the values and sds are (n, outputs).
    """
    several = isinstance(y, Columns)
    given, titles = (
        (y.each, [f" of output {each!r}" for each in y.outputs.labels]) if several else ([y], [""])
    )
    rows = 0 if not several or isinstance(given[0], str) else len(read_column(f"y{titles[0]}", given[0]))
    sds = [] if noise is None else split_noise(noise, y.outputs, rows or len(X)) if several else [noise]
    headers = [data for data in (*given, *sds) if isinstance(data, str)]
    table = _respelled(measure, _as_table(measure, X), headers)
    columns = _node_columns(measure, X, table, reserved=headers)
    columns += [_data_column(f"y{title}", each, table) for title, each in zip(titles, given, strict=True)]
    columns += [_noise_column(each, table, len(columns[-1])) for each in sds]
    columns, dim, end = side_by_side(columns), measure.dim, measure.dim + len(given)

    kept = ~np.all([empty(column) for column in columns[:end]], axis=0)  # spreadsheets end in blank rows
    if kept.sum() > MAX_NODES:
        raise ValueError(
            f"The data has {kept.sum()} rows, and the limit is {MAX_NODES}, as the cost grows "
            "with their cube; give a subset, or average repeated nodes and pass noise=."
        )
    columns = [column[kept] for column in columns]
    nodes, joined = _nodes(measure, columns[:dim]), np.column_stack if several else np.concatenate
    values = joined([_values(each, allow_minus_inf) for each in columns[dim:end]])
    return nodes, values, joined([_noise(each) for each in columns[end:]]) if sds else None


def present_nodes(measure: Measure, X: Floats) -> Floats | pd.DataFrame:
    """Return a copy of nodes (n, d) as an array (n,), an array (n, d) or a DataFrame."""
    table = measure.arguments.table(np.asarray(X))
    if measure.form == "named":
        return pd.DataFrame(table)
    array = np.column_stack(list(table.values()))
    return array[:, 0] if measure.form == "scalar" else array


def present_node(measure: Measure, x: Floats) -> float | Floats | dict[str, Any]:
    """Return a copy of one node (d,) as a number, an array (d,) or a dict."""
    if measure.form == "named":
        variables = measure.arguments.variables(np.asarray(x)[None])
        return {name: each[0] if each.ndim > 1 else each.item() for name, each in variables.items()}
    node = present_nodes(measure, np.asarray(x)[None])[0]
    return node.item() if measure.form == "scalar" else node


def describe_node(measure: Measure, x: Floats) -> str:
    """Write one node for a message, as in "load=1.2, gap=3", with the digits to reproduce it."""
    return ", ".join(
        f"{name}={repr(float(value)).removesuffix('.0')}"
        for name, value in zip(measure.names, x, strict=True)
    )


def _nodes(measure: Measure, columns: list[pd.Series]) -> Floats:
    nodes = np.column_stack([numbers(column) for column in columns])
    measure.require_support(nodes, columns[0].index.tolist())
    return nodes


def _values(column: pd.Series, allow_minus_inf: bool) -> Floats:
    values = numbers(column, allow_minus_inf=allow_minus_inf)
    if allow_minus_inf:
        values[values < -LARGEST_VALUE] = -np.inf
    fault = "is {}, which is too large to compute with; if it marks a failure, drop the row"
    refuse(column, np.isfinite(values) & (np.abs(values) > LARGEST_VALUE), fault.format)
    return values


def _noise_column(noise: Any, table: Table | None, count: int) -> pd.Series:
    if isinstance(noise, str) or as_cells(noise, "noise").ndim:
        return _data_column("noise", noise, table)
    sd = np.asarray(noise).item()
    if sd is True or not (isinstance(sd, Real) and 0 <= float(sd) < np.inf):
        raise ValueError(f"noise is {sd}; give a finite standard deviation, which is 0 or more.")
    return read_column("noise", np.full(count, float(sd)))


def _noise(column: pd.Series) -> Floats:
    sds = numbers(column)
    refuse(column, sds < 0, "is {}; give a standard deviation, which is 0 or more".format)
    return sds


def _as_table(measure: Measure, X: Any) -> Table | None:
    """Return X's columns with their headers, or None if it has no headers."""
    if isinstance(X, pd.Series) and measure.dim == 1 and _plain(measure.names[0]) not in map(_plain, X.index):
        return None  # a column of nodes, not one node
    if (record := X if isinstance(X, pd.DataFrame) else _as_record(measure, X)) is not None:
        return list(record.items())
    if isinstance(X, np.ndarray | np.void) and X.dtype.names:
        return [(name, X[name]) for name in X.dtype.names]
    if isinstance(X, list | tuple) and X and all(_as_record(measure, row) is not None for row in X):
        rows = pd.DataFrame([dict(_as_record(measure, row)) for row in X], dtype=object)
        return [(header, column.to_numpy()) for header, column in rows.items()]
    if hasattr(X, "columns"):  # Polars and Arrow tables convert to arrays too, but would lose their headers
        return [(name, X[name]) for name in getattr(X, "column_names", X.columns)]
    return None


def _as_record(measure: Measure, X: Any) -> Any:
    """One row by name, or None. For unnamed axes, a Series or a named tuple is a plain row."""
    if isinstance(X, Mapping) or (measure.form == "named" and isinstance(X, pd.Series)):
        return measure.arguments.flattened(X) if any(measure.arguments.shapes.values()) else X
    return X._asdict() if measure.form == "named" and hasattr(X, "_asdict") else None


def _plain(header: Any) -> Any:
    """Without case, the spaces around it, or the byte order mark that Excel puts before the first."""
    return header.lstrip("\ufeff").strip().casefold() if isinstance(header, str) else header


def _respelled(measure: Measure, table: Table | None, reserved: Sequence[str] = ()) -> Table | None:
    """Give a header such as " Load" the name that it stands for, if it and that name have no other match."""
    if table is None:
        return None
    headers = [header for header, _ in table]
    wanted = {*reserved, *(measure.names if measure.form == "named" else ())}
    missing, spare = wanted.difference(headers), [header for header in headers if header not in wanted]
    counts = Counter(map(_plain, [*missing, *spare]))
    names = {_plain(name): name for name in missing if counts[_plain(name)] == 2}
    return [
        (header if header in wanted else names.get(_plain(header), header), data) for header, data in table
    ]


def _find(table: Table, name: str, cure: str) -> pd.Series:
    found = [data for header, data in table if isinstance(header, str) and header == name]
    if not found:
        raise ValueError(f"X has no column {name!r}, only {[header for header, _ in table]}; {cure}.")
    if len(found) > 1:
        raise ValueError(f"X has {len(found)} columns named {name!r}; keep one of them.")
    return read_column(f"column {name!r}", found[0])


def _data_column(title: str, data: Any, table: Table | None) -> pd.Series:
    if not isinstance(data, str):
        return read_column(title, data)
    if table is None:
        raise ValueError(
            f"{title}={data!r} names a column, but X has no named columns; give X as a DataFrame, "
            f"or {title} as numbers."
        )
    return _find(table, data, f"give {title} as the name of one, or as numbers")


def _node_columns(
    measure: Measure, X: Any, table: Table | None, reserved: Sequence[str] = ()
) -> list[pd.Series]:
    if table is None:
        return _without_constants(measure, _array_columns(measure, X))
    if measure.form == "named":
        for header, data in table:
            if header in measure.arguments.constants:
                _require_constant(
                    read_column(f"column {header!r}", data), measure.arguments.constants[header]
                )
        cure = f"give one for each of the axes {list(measure.names)}"
        return [_find(table, name, cure) for name in measure.names]
    for name in reserved:
        _find(table, name, "give the name of one, or numbers")
    table = [(header, data) for header, data in table if header not in reserved]
    if len(table) != (width := len(measure.arguments.columns)):
        raise ValueError(
            f"X has the input columns {[name for name, _ in table]}, but the measure needs {width}; "
            "select them in the measure's order, or name the axes by giving the measure as a dict."
        )
    return _without_constants(measure, [read_column(f"column {header!r}", data) for header, data in table])


def _without_constants(measure: Measure, columns: list[pd.Series]) -> list[pd.Series]:
    if len(columns) == measure.dim:
        return columns
    named = dict(zip(measure.arguments.columns, columns, strict=True))
    for name, value in measure.arguments.constants.items():
        _require_constant(named[name], value)
    return [named[name] for name in measure.names]


def _require_constant(column: pd.Series, value: float) -> None:
    column = column[~empty(column)]
    fault = f"is {{}}, and the measure holds it at {value}; drop the row, or make that input an axis"
    refuse(column, ~np.isclose(numbers(column), float(value), rtol=_SAME_CONSTANT, atol=0), fault.format)


def _array_columns(measure: Measure, X: Any) -> list[pd.Series]:
    cells, names = as_cells(X, "X"), measure.arguments.columns
    if measure.form == "named" and cells.shape[-1:] != (len(names),):  # the constants may be left out
        names = list(measure.names)
    dim = len(names)
    if cells.ndim == 1 and cells.dtype == object and any(isinstance(row, list | tuple) for row in cells):
        for position, row in enumerate(cells):
            if np.size(as_cells(row, "X")) != dim:
                raise ValueError(f"Row {position} of X is {row!r:.60}; give {dim} number(s) in every row.")
    is_one_node = dim > 1 and cells.shape == (dim,)
    if is_one_node or cells.shape == (0,) or (dim == 1 and cells.ndim < 2):
        cells = cells.reshape(-1, dim)
    if cells.ndim != 2 or cells.shape[1] != dim:
        hint = ", which X.T has" if cells.ndim == 2 and cells.shape[0] == dim else ""
        raise ValueError(f"X has shape {cells.shape}; give one row for each node, as shape (n, {dim}){hint}.")
    titles = ["X"] if measure.form == "scalar" else [f"column {name!r} of X" for name in names]
    columns = [X] if dim == 1 and isinstance(X, pd.Series) else cells.T  # a Series keeps its row labels
    return [read_column(title, column) for title, column in zip(titles, columns, strict=True)]
