"""A user's prior on a hyperparameter: checked, comparable, and storable without pickle."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.basic import Variable
from pytensor.graph.utils import MissingInputError

from pmbq.gp.tracing import Tensor
from pmbq.inputs.interpreted import INTERPRETED, interpreting
from pmbq.inputs.pymc_distributions import unwrapped
from pmbq.inputs.pymc_internals import family_name, held_parameters, is_of_family, is_random, random_variables

# The families that can be saved, with the keywords of each `dist` in the order that PyTensor holds them.
# None stands for one that is not a keyword.
PARAMETERS: dict[str, tuple[str | None, ...]] = {
    "AsymmetricLaplace": ("b", "kappa", "mu"),
    "Beta": ("alpha", "beta"),
    "Cauchy": ("alpha", "beta"),
    "ExGaussian": ("mu", "sigma", "nu"),
    "Exponential": ("scale",),
    "Gamma": ("alpha", "beta"),
    "Gumbel": ("mu", "beta"),
    "HalfCauchy": ("beta",),
    "HalfNormal": (None, "sigma"),
    "HalfStudentT": ("nu", "sigma"),
    "Interpolated": ("x_points", "pdf_points", None),
    "InverseGamma": ("alpha", "beta"),
    "Kumaraswamy": ("a", "b"),
    "Laplace": ("mu", "b"),
    "LogNormal": ("mu", "sigma"),
    "Logistic": ("mu", "s"),
    "Moyal": ("mu", "sigma"),
    "Normal": ("mu", "sigma"),
    "Pareto": ("alpha", "m"),
    "PolyaGamma": ("h", "z"),
    "Rice": ("b", "sigma"),
    "SkewNormal": ("mu", "sigma", "alpha"),
    "SkewStudentT": ("a", "b", "mu", "sigma"),
    "StudentT": ("nu", "mu", "sigma"),
    "Triangular": ("lower", "c", "upper"),
    "TruncatedNormal": ("mu", "sigma", "lower", "upper"),
    "Uniform": ("lower", "upper"),
    "VonMises": ("mu", "kappa"),
    "Wald": ("mu", "lam", "alpha"),
    "Weibull": ("alpha", "beta"),
}
_EXAMPLE = "give a number, or a PyMC distribution such as pm.LogNormal.dist(0, 1)"


def is_prior(value: Any) -> bool:
    return isinstance(value, Prior | Variable) or any(
        hasattr(value, method) for method in ("to_pymc", "create_variable", "cdf")
    )


def public_parameters(family: str, held: list[Any]) -> dict[str, Any]:
    """The keywords of the family's `dist`, from the parameters as PyTensor holds them."""
    parameters = {name: each for name, each in zip(PARAMETERS[family], held, strict=True) if name}
    if family == "Gamma":  # PyTensor holds the scale, and PyMC takes the rate
        parameters["beta"] = np.reciprocal(parameters["beta"]).tolist()
    return parameters


@dataclass(frozen=True, eq=False)
class Prior:
    """A PyMC `.dist()` in the user's units."""

    distribution: Tensor

    @classmethod
    def read(cls, name: str, value: Any, *, positive: bool, dim: int | None = None) -> Prior:
        """Check a prior on `name`: a scalar one or, if `dim` is given, one of that length."""
        prior = value if isinstance(value, Prior) else cls(_as_distribution(name, value))
        with interpreting():
            try:
                draws = pm.draw(prior.distribution, 200, random_seed=0, mode=INTERPRETED)
            except (NotImplementedError, MissingInputError, ValueError) as error:
                raise ValueError(
                    f"The prior on {name} is improper or invalid ({error}); {_EXAMPLE}."
                ) from None
        if draws.shape[1:] not in ((), (1,), (dim,)):
            wanted = "a scalar one" if dim is None else f"a scalar one, or one of shape ({dim},)"
            raise ValueError(f"The prior on {name} has shape {draws.shape[1:]}; give {wanted}.")
        if positive and not (draws > 0).all():
            raise ValueError(f"The prior on {name} allows values that are not positive; {_EXAMPLE}.")
        if prior.distribution.dtype == "float64":
            return prior
        if prior.record is None:
            raise ValueError(
                f"The prior on {name} is in {prior.distribution.dtype}, and a fit needs float64. Build it "
                'inside `with pytensor.config.change_flags(floatX="float64"):`.'
            )
        return cls.from_record(prior.record)

    def register(self, name: str, size: tuple[int, ...]) -> Tensor:
        """Add a copy to the model in context."""
        rv = self.distribution
        return pm.modelcontext(None).register_rv(
            change_dist_size(rv, size[: len(size) - rv.owner.op.ndim_supp]), name
        )

    @cached_property
    def record(self) -> dict[str, Any] | None:
        """The family, its keywords and any bounds, or None for a distribution that they do not determine."""
        family = next((name for name in PARAMETERS if is_of_family(self.distribution, name)), None)
        if family is None:
            return None
        with interpreting():
            held, bounds = (
                [np.squeeze(each.eval(mode=INTERPRETED)).astype(float).tolist() for each in group]
                for group in held_parameters(self.distribution)
            )
        return {"family": family, "parameters": public_parameters(family, held), "bounds": bounds or None}

    @classmethod
    @interpreting()
    def from_record(cls, record: dict[str, Any]) -> Prior:
        names = filter(None, PARAMETERS[record["family"]])  # so that a file can name nothing else of PyMC's
        keywords = {name: np.array(record["parameters"][name], dtype=float) for name in names}
        distribution = getattr(pm, record["family"]).dist(**keywords)
        if record["bounds"]:
            distribution = pm.Truncated.dist(
                distribution, *(np.array(each, float) for each in record["bounds"])
            )
        prior = cls(distribution)
        vars(prior)["record"] = (
            record  # read back, it could differ in a last digit and pass for another prior
        )
        return prior

    @property
    def _key(self) -> Any:
        return self.distribution if self.record is None else json.dumps(self.record)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prior) and (self._key is other._key or self._key == other._key)

    def __repr__(self) -> str:
        """The family and a central range, since PyTensor's parameters are not always PyMC's."""
        with interpreting():
            draws = pm.draw(self.distribution, 2000, random_seed=0, mode=INTERPRETED)
        low, high = np.quantile(draws, [0.05, 0.95])
        return f"{family_name(self.distribution)}(90% in about [{low:.2g}, {high:.2g}])"


def _as_distribution(name: str, value: Any) -> Tensor:
    value = unwrapped(value)
    if hasattr(value, "create_variable"):  # pymc-extras
        with pm.Model(model=None):
            value = value.create_variable(name)
    if not is_random(value):
        raise TypeError(f"The prior on {name} is not a PyMC distribution; {_EXAMPLE}.")
    if not value.dtype.startswith("float"):
        raise ValueError(f"The prior on {name} is discrete, and NUTS cannot sample it; {_EXAMPLE}.")
    mixture = "Mixture" in family_name(value)
    parents = random_variables(value.owner.inputs)
    if any(parent.name or not mixture for parent in parents):
        raise ValueError(
            f"The prior on {name} depends on other random variables. Give it numbers for parameters, "
            "or make it a variable of your own model and pass that to pmbq.integral."
        )
    return value
