"""Tabulate a discrete distribution from its mass function."""

import numpy as np

from pmbq.inputs.axes import DiscreteAxis, Floats
from pmbq.inputs.quantiles import Curve

MAX_VALUES = 100_000
_REACHES = 2 ** np.arange(6, 19, 2)  # of the windows that are tried, on each side of the centre
_NEGLIGIBLE = 1e-15  # the mass that a tail may lose, as on a normal axis
_HEAVY_TAIL = 1e-12  # or this much, if that is what it takes to fit the table
_TOTAL_ERROR = 1e-6  # formulas lose digits at large counts, and PyMC may hold parameters as float32


def tabulate_masses(mass: Curve, centre: float, description: str) -> DiscreteAxis:
    """The axis of a distribution on the values that lie a whole number from `centre`."""
    for reach in _REACHES:
        offsets = np.arange(-reach, reach + 1, dtype=np.float64)
        masses = np.nan_to_num(mass(centre + offsets))
        outer = masses[np.abs(offsets) > reach / 2].sum()
        if abs(masses.sum() - 1) < _TOTAL_ERROR and outer < (
            _NEGLIGIBLE if reach < _REACHES[-1] else _HEAVY_TAIL
        ):
            return discrete_axis(centre + offsets, masses, description)
    raise _too_wide(description)


def discrete_axis(values: Floats, masses: Floats, description: str) -> DiscreteAxis:
    """From increasing values, less those in the far tails and those with no mass."""
    tail = np.minimum(masses.cumsum(), masses[::-1].cumsum()[::-1])
    for least in (_NEGLIGIBLE, _HEAVY_TAIL):
        if (kept := (tail > least) & (masses > 0)).sum() <= MAX_VALUES:
            return DiscreteAxis(values[kept], masses[kept] / masses[kept].sum(), description)
    raise _too_wide(description)


def _too_wide(description: str) -> ValueError:
    return ValueError(
        f"{description} spreads over more than {MAX_VALUES:,} values; truncate it, or give a continuous "
        "distribution and round inside the integrand"
    )
