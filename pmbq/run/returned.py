"""Read what f returned for some nodes: one number at each, or several outputs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pmbq.inputs.outputs import Outputs


def read_returned(
    returned: Any, count: int, *, vectorized: bool, several: bool
) -> tuple[np.ndarray, Outputs | None]:
    """The values, as (nodes,) or as (nodes, outputs) with their labels. `several` allows the latter."""
    wanted = f"{count} real numbers, one a node" if count > 1 else "one real number"
    if several:
        table = f"an array ({count}, outputs), a DataFrame or a dict of such columns"
        wanted += f", or for several outputs {table if vectorized else 'a dict, a Series or a 1-D array'}"
    unfit = TypeError(f"it returned {returned!r:.80}, and must return {wanted}")

    def real(part: Any) -> np.ndarray:
        array = np.ma.asarray(part)
        if part is None or array.dtype.kind in "cSUmM":
            raise unfit
        return np.ma.filled(array.astype(float), np.nan)

    if isinstance(returned, tuple) and len(getattr(returned, "_fields", ())) > 1:
        returned = returned._asdict()  # type: ignore[attr-defined]
    if isinstance(returned, Mapping):
        if not several:
            raise unfit
        columns = [real(each).ravel() for each in returned.values()]
        for key, column in zip(returned, columns, strict=True):
            if len(column) not in (1, count):
                raise TypeError(
                    f"its output {key!r} has {len(column)} numbers, and must have one for each node; give "
                    "each point of a curve a key of its own, or return one array"
                )
        outputs = Outputs.read(returned)
        return np.column_stack([np.broadcast_to(each, count) for each in columns]), outputs

    array = real(returned)
    if array.size == count:
        return array.ravel(), None
    if not vectorized and array.squeeze().ndim == 1:
        array = array.reshape(1, -1)
    if not (several and array.size and array.ndim == 2 and len(array) == count):
        raise unfit
    if isinstance(returned, pd.Series | pd.DataFrame):
        labels = returned.axes[-1 if returned.shape[-1] > 1 else 0]
        return array, Outputs.read(labels, labels.name)
    return array, Outputs.numbered(array.shape[1])
