"""The model as the user states it: the measure, the kernels, the mean and the noise."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbq.gp.kernels import KERNELS, Brownian, ExpQuad, Kernel, Matern12, Matern32, Matern52
from pmbq.gp.levels import Offsets
from pmbq.gp.trend import Constant, Linear
from pmbq.inputs.data import Data
from pmbq.inputs.measure import Measure
from pmbq.inputs.measures import as_measure
from pmbq.model.priors import Prior, is_prior

DEFAULT_KERNELS = (ExpQuad(), Matern52(), Matern32(), Matern12())
_NAMED_WARPS = ("none", "log", "sqrt")


@dataclass(frozen=True, eq=False)
class Specification:
    """Each hyperparameter is None (its default prior), an array, a `Prior` or a user's variable.

    The noise is "infer" for its default prior, since None there means no noise.
    """

    measure: Measure
    kernels: tuple[Kernel, ...] = DEFAULT_KERNELS
    mean: Any = None
    noise: Any = None
    # Whether the interaction, the nugget, the warps and the breaks are inferred.
    flexible: bool = field(default=True, kw_only=True)
    warp: str | None = field(default=None, kw_only=True)  # of the values, if the user names one
    coarse_levels: tuple[int, ...] = field(default=(), kw_only=True)  # those that the model draws on

    @classmethod
    def read(
        cls,
        measure: Any,
        kernel: Any = None,
        mean: Any = None,
        noise: Any = None,
        warp: Any = None,
        *,
        symbolic: bool = False,
    ) -> Specification:
        """Check the user's arguments. With `symbolic`, a hyperparameter may be a model's variable."""
        measure = as_measure(measure)
        listed = (
            DEFAULT_KERNELS if kernel is None else kernel if isinstance(kernel, list | tuple) else [kernel]
        )
        if not listed:
            raise ValueError("The list of kernels is empty; give one or more, such as [pmbq.Matern52()].")
        kernels = tuple(_read_kernel(each, measure, symbolic) for each in listed)
        if isinstance(noise, str) or noise is True or noise is np.True_:
            if str(noise) != "infer":
                raise ValueError(f"noise is {noise!r}; give a standard deviation, a PyMC prior, or 'infer'.")
        else:
            noise = _read_hyperparameter("noise", noise, symbolic, lowest=0.0)
        mean = _read_hyperparameter("mean", mean, symbolic, lowest=-np.inf)
        if not (warp is None or (isinstance(warp, str) and warp in _NAMED_WARPS)):
            raise ValueError(
                f"warp is {warp!r}; give one of {list(_NAMED_WARPS)}, or leave it to be inferred."
            )
        if warp not in (None, "none") and any(isinstance(each, Brownian) for each in kernels):
            raise ValueError(f"Brownian takes no warp; use pmbq.Matern12() with warp={warp!r}.")
        return cls(_aligned(measure, kernels), kernels, mean, noise, flexible=kernel is None, warp=warp)

    @property
    def trend(self) -> Constant:
        unknown = self.mean is None
        if self.coarse_levels:
            return Offsets(unknown, self.coarse_levels)
        return Linear(normal=tuple(self.measure.normal)) if self.flexible and unknown else Constant(unknown)

    @property
    def known_noise(self) -> float:
        """The noise sd of a value that comes without its own."""
        return float(self.noise) if isinstance(self.noise, np.ndarray) else 0.0

    @property
    def infers_noise(self) -> bool:
        return self.noise is not None and not isinstance(self.noise, np.ndarray)

    @property
    def noise_prior(self) -> Any:
        """The user's own prior or variable for the noise, if there is one."""
        return self.noise if self.infers_noise and not isinstance(self.noise, str) else None

    def is_noisy(self, data: Data) -> bool:
        """Whether a second value at a node would tell anything."""
        return bool(self.infers_noise or self.known_noise or data.noise.any())

    def require_warpable(self, data: Data) -> None:
        y, noisy = data.values, (data.noise > 0) | self.infers_noise
        outside = {"log": y * np.sign(y[:1]) <= 0, "sqrt": (y < 0) & ~noisy}.get(self.warp or "", np.empty(0))
        for row in np.flatnonzero(outside)[:1]:
            needed = "of one sign, and not 0" if self.warp == "log" else "of 0 or more"
            raise ValueError(
                f"The value in row {row} is {y[row]}, and warp={self.warp!r} needs values {needed}. "
                "Leave out `warp`, and the model infers one that suits; `X=` and `y=`, or a checkpoint, "
                "carry the values over."
            )

    def read_data(self, X: Any, y: Any, noise: Any = None) -> Data:
        return Data.read(self.measure, X, y, noise, self.known_noise)

    @property
    def has_fixed_lengthscales(self) -> bool:
        return all(
            isinstance(each, Brownian) or isinstance(each.lengthscale, np.ndarray) for each in self.kernels
        )

    @property
    def kernel_names(self) -> list[str]:
        names = [type(kernel).__name__ for kernel in self.kernels]
        return [name if names.count(name) == 1 else f"{name}_{index}" for index, name in enumerate(names)]

    def model_dict(self) -> dict[str, Any]:
        """All but the measure, as JSON data."""
        for kernel in self.kernels:
            if KERNELS.get(type(kernel).__name__) is not type(kernel):
                raise ValueError(
                    f"A run with {type(kernel).__name__} cannot be saved; use one of {list(KERNELS)}."
                )
        kernels = [
            {"name": type(kernel).__name__}
            | {name: _to_json(name, each) for name, each in vars(kernel).items()}
            for kernel in self.kernels
        ]
        rest = {name: _to_json(name, getattr(self, name)) for name in ("mean", "noise")}
        return {"kernels": kernels, **rest, "flexible": self.flexible, "warp": self.warp}

    @classmethod
    def from_dicts(cls, measure: dict[str, Any], data: dict[str, Any]) -> Specification:
        kernels = tuple(
            KERNELS[each["name"]](_from_json(each["lengthscale"]), _from_json(each["amplitude"]))
            for each in data["kernels"]
        )
        mean, noise = _from_json(data["mean"]), _from_json(data["noise"])
        return cls(
            Measure.from_dict(measure), kernels, mean, noise, flexible=data["flexible"], warp=data["warp"]
        )


def split_noise(noise: Any) -> tuple[Any, Any]:
    """Tell a model of the noise from data about it: one sd per value, or the name of their column."""
    if isinstance(noise, str):
        return (noise, None) if noise == "infer" else (None, noise)
    if isinstance(noise, Mapping):  # by output
        models = [split_noise(each)[1] is None for each in noise.values()]
        return (noise, None) if all(models) else (None, noise)
    return (noise, None) if is_prior(noise) or not np.ndim(noise) else (None, noise)


def _to_json(name: str, value: Any) -> Any:
    if not isinstance(value, Prior):
        return value.tolist() if isinstance(value, np.ndarray) else value
    if value.record is None:
        raise ValueError(
            f"The prior on {name} cannot be saved, since a file holds no code. Use one of PyMC's "
            "univariate continuous distributions (not LogitNormal), plain or in pm.Truncated."
        )
    return value.record


def _from_json(value: Any) -> Any:
    if isinstance(value, dict):
        return Prior.from_record(value)
    return value if value is None or isinstance(value, str) else np.array(value, dtype=float)


def _read_kernel(kernel: Any, measure: Measure, symbolic: bool) -> Kernel:
    if isinstance(kernel, type) and issubclass(kernel, Kernel):
        kernel = kernel()
    if not (isinstance(kernel, Kernel) and hasattr(kernel, "correlation")):
        raise TypeError(f"kernel is {kernel!r}; give one such as pmbq.Matern52(), or a list of them.")
    if isinstance(kernel, Brownian):
        if kernel.lengthscale is not None:
            raise ValueError("Brownian has no lengthscale; write pmbq.Brownian(amplitude=...).")
        if measure.normal.any():
            name = measure.names[int(measure.normal.argmax())]
            raise ValueError(f"Brownian needs intervals, and axis {name!r} is not one; use pmbq.Matern12().")
    lengthscale = kernel.lengthscale
    if isinstance(lengthscale, Mapping | pd.Series) and measure.form == "named":
        if set(lengthscale.keys()) != set(measure.names):
            raise ValueError(
                f"lengthscale names {list(lengthscale.keys())}; name each of {list(measure.names)}."
            )
        lengthscale = [lengthscale[name] for name in measure.names]
    return replace(
        kernel,
        lengthscale=_read_hyperparameter("lengthscale", lengthscale, symbolic, dim=measure.dim),
        amplitude=_read_hyperparameter("amplitude", kernel.amplitude, symbolic),
    )


def _read_hyperparameter(
    name: str, value: Any, symbolic: bool, *, lowest: float = 1e-300, dim: int | None = None
) -> Any:
    if value is None:
        return None
    if symbolic and isinstance(value, Variable) and not _is_unnamed_draw(value):
        if value.type.shape not in ((), (1,), (None,), (dim,)):
            raise ValueError(f"{name} has shape {value.type.shape}; index it to get this integral's own.")
        return value if dim else pt.specify_shape(value, (1,) * value.ndim).sum()
    if is_prior(value):
        return Prior.read(name, value, positive=lowest >= 0, dim=dim)
    wanted = "a number" + (f", {dim} numbers (one an axis)" if dim and dim > 1 else "") + " or a PyMC prior"
    try:
        number = np.array(value, dtype=float).squeeze()
    except TypeError, ValueError:
        raise TypeError(f"{name} is {value!r}; give {wanted}.") from None
    if number.shape not in ((), (dim,)):
        cure = "; one sd per value goes to from_data or tell" if name == "noise" else ""
        raise ValueError(f"{name} has {number.size} values; give {wanted}{cure}.")
    if not np.all(np.isfinite(number) & (number >= lowest)):
        sign = "positive and " if lowest > 0 else "0 or more, and " if lowest == 0 else ""
        raise ValueError(f"{name} is {value!r}; it must be {sign}finite.")
    return number if dim is None else np.full(dim, number)


def _is_unnamed_draw(value: Variable) -> bool:
    """Tell a `.dist()` from a model's variable, or an expression in such variables."""
    return value.name is None and value.owner is not None and hasattr(value.owner.op, "ndim_supp")


def _aligned(measure: Measure, kernels: tuple[Kernel, ...]) -> Measure:
    """Rotate a correlated normal so that a fixed lengthscale keeps its meaning in the user's units."""
    given = [kernel.lengthscale for kernel in kernels]
    fixed = [each for each in given if isinstance(each, np.ndarray)]
    if any(each is not None for each in given):
        measure = measure.unbent()
    if measure.mixing is None or not fixed:
        return measure
    if len(fixed) < len(given) or not all(
        np.allclose(each / fixed[0], each[0] / fixed[0][0]) for each in fixed
    ):
        raise ValueError(
            "Under a correlated normal, the kernels in a list must all have fixed lengthscales in the same "
            "proportions, or none may; leave the lengthscales to their priors."
        )
    return measure.aligned(fixed[0])
