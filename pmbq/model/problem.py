"""A specification and its data in standard units, where the default priors live."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pytensor.tensor as pt

from pmbq.gp import algebra, warps
from pmbq.gp.draws import Arrays, Draw, Draws
from pmbq.gp.tracing import Tensor
from pmbq.gp.trend import Linear
from pmbq.gp.warps import Link
from pmbq.inputs.atoms import match
from pmbq.inputs.data import CONSTANT, Data
from pmbq.model.specification import Specification

WARPS = ("none", "log", "curved", "sqrt")  # of the values; a draw holds the index of its own
_EPSILON = np.finfo(float).eps
# Far below the jitter, and far above what a change of units does to the last digits.
_GRID = 2.0**-30
# Values that are mostly repeats, as on a plateau or in counts, have no density for a warp to be judged by.
_FEWEST_DISTINCT, _MOST_TIED = 5, 0.25
_CLEAR_OF_NOISE = 20.0  # sds: a warp maps known noise by its slope, which must hardly change over one
ANSWER_RULE, DESIGN_RULE = range(2)  # the seeds of the two rules over a measure's atoms
_RULE_SIZES, _ATOMS_PER_NODE = (512, 1024, 2048), 4  # with fewer, a rule's error would rival the nodes' own


def snap(array: np.ndarray) -> np.ndarray:
    """Round numbers in standard units to a grid that a change of units does not move them off."""
    return np.round(array / _GRID) * _GRID + 0.0


def typical_lengthscale(normal: Tensor) -> Tensor:
    """The prior median on each axis. It grows with √d, as the distances between nodes do."""
    return 0.4 * normal.shape[0] ** 0.5 * (1.0 + 3.0 * normal)


@dataclass(frozen=True, eq=False)
class Problem:
    """The standard value is (y − shift) / scale, where y is the value under this problem's fixed warp."""

    specification: Specification
    observations: algebra.Observations
    rows: np.ndarray  # the row of the data behind each observation
    shift: float
    scale: float
    featureless: bool  # all values are equal, so they say nothing of how f varies
    integrated: bool  # the amplitude is integrated out, not sampled
    tied: bool = field(
        default=False, kw_only=True
    )  # the values are mostly repeats, as on a plateau or in counts
    warp: str = field(default="none", kw_only=True)
    sign: float = field(default=1.0, kw_only=True)  # of values whose logarithm is taken
    warped: dict[str, Problem] = field(default_factory=dict, kw_only=True)  # under each other possible warp
    noisy: bool = field(default=False, kw_only=True)
    exact: np.ndarray | None = field(default=None, kw_only=True)  # the data's values, if they have no noise

    @classmethod
    def build(cls, specification: Specification, data: Data, like: Problem | None = None) -> Problem:
        """Standardise the data, by their own spread or as in `like`."""
        if not len(data):
            raise ValueError(
                "There are no evaluations yet; give at least one node and its value, by `tell` or `run`."
            )
        specification.require_warpable(data)
        rows = cls.informative_rows(specification, data)
        standard = replace(data.take(rows), nodes=specification.measure.to_standard(data.nodes[rows]))
        return cls.of_rows(specification, standard, rows, like).drawn_from(data, rows)

    @staticmethod
    def informative_rows(specification: Specification, data: Data) -> np.ndarray:
        return (
            np.arange(len(data)) if specification.infers_noise else data.distinct_rows(specification.measure)
        )

    @classmethod
    def of_rows(
        cls, specification: Specification, data: Data, rows: np.ndarray, like: Problem | None
    ) -> Self:
        """From data that hold these rows alone, with their nodes in standard coordinates."""
        # With a named warp, a stated mean is in that warp's units.
        unwarped = (
            specification if specification.warp in (None, "none") else replace(specification, mean=None)
        )
        plain = cls._standardised(unwarped, data, rows, like)
        plain = replace(plain, specification=specification)
        names = [name for name in _possible_warps(plain, data) if name != "none"]
        known = {} if like is None else like.warped
        warped = {name: plain._under(name, data, known.get(name)) for name in names}
        if unwarped is not specification:
            own = warped[names[0]]
            trend = {"basis": own.observations.basis, "precision": own.observations.precision}
            plain = replace(
                plain,
                observations=plain.observations._replace(**trend),
                featureless=own.featureless,
                integrated=own.integrated,
            )
        return replace(plain, warped=warped)

    @classmethod
    def _standardised(
        cls, specification: Specification, data: Data, rows: np.ndarray, like: Problem | None
    ) -> Self:
        measure, trend, mean = specification.measure, specification.trend, specification.mean
        # By the largest value first, since the square of a value in small or large units may not exist.
        size = max(np.abs(data.values).max(), data.noise.max()) or 1.0
        shift = float(mean) if isinstance(mean, np.ndarray) else float(np.mean(data.values / size) * size)
        spread = float(np.hypot.reduce(np.abs(data.values - shift) / np.sqrt(len(data))))
        constant = bool(np.ptp(data.values / size) <= CONSTANT)
        scale = float(max(size, spread) if constant else np.hypot(spread, data.noise.min()))
        if like is not None:
            shift, scale = like.shift, like.scale

        nodes, values = np.ascontiguousarray(data.nodes.T), (data.values - shift) / scale
        # A value is known no better than its last digit.
        noise_variance = (data.noise / scale) ** 2 + (_EPSILON * data.values / scale) ** 2
        basis = trend.basis(nodes), trend.precision(measure.dim)
        observations = algebra.Observations(
            nodes, measure.normal.astype(float), values, noise_variance, *basis, values, 0.0
        )
        # The prior 1/amplitude is improper, so kernels can be compared only if they all have it.
        default_amplitude = all(kernel.amplitude is None for kernel in specification.kernels)
        unscaled = not (specification.infers_noise or data.noise.any()) and (
            mean is None or isinstance(mean, np.ndarray)
        )
        featureless = constant and (default_amplitude or not specification.has_fixed_lengthscales)
        integrated = default_amplitude and unscaled and not featureless
        counts = np.unique(data.values, return_counts=True)[1]
        tied = len(counts) < _FEWEST_DISTINCT or counts.max() > max(2, _MOST_TIED * len(data))
        return cls(specification, observations, rows, shift, scale, featureless, integrated, tied=bool(tied))

    def _under(self, warp: str, data: Data, like: Problem | None) -> Problem:
        y, log_slopes = data.values, np.zeros(1)
        sign = -1.0 if warp == "log" and y[0] < 0 else 1.0
        if warp == "log":
            data, log_slopes = Data(data.nodes, np.log(sign * y), data.noise / (sign * y)), -np.log(sign * y)
        elif warp == "sqrt":  # a warp that is named has no rival, so it needs no Jacobian
            root = np.sqrt(np.maximum(y, 0))
            data = Data(data.nodes, root, np.sqrt(root**2 + data.noise) - root)
        elif like is None:  # into [0, 1], from the end where the values crowd
            standard = self.observations.values
            near, far = (
                (y.min(), y.max()) if np.median(standard) <= standard.mean() + _GRID else (y.max(), y.min())
            )
            like = replace(self, shift=float(near), scale=float(far - near))
        problem = self._standardised(self.specification, data, self.rows, like)
        values = problem.observations.values
        # At the lowest value itself the slope, and so the likelihood, would grow without bound.
        cells = np.maximum(values, values[values > 0].min(initial=1.0) / 2) if warp == "curved" else values
        log_slope = float(snap(np.log(self.scale) - np.log(abs(problem.scale)) + log_slopes.mean()))
        observations = problem.observations._replace(cells=cells, log_slope=log_slope)
        return replace(problem, observations=observations, warp=warp, sign=sign)

    @property
    def warps(self) -> list[str]:
        """The warps of the values that the model averages over."""
        return list(self.warped) if self.specification.warp in self.warped else ["none", *self.warped]

    def under(self, warp: str) -> Problem:
        return self if warp == self.warp else self.warped[warp]

    @property
    def has_breaks(self) -> bool:
        return self.specification.flexible and not self.featureless

    @property
    def stretches(self) -> bool:
        """Whether a warp of the inputs is on offer. It could squeeze equal counts together, as if exact."""
        return self.has_breaks and not self.has_noisy_counts

    @property
    def has_slopes(self) -> bool:
        return self.has_breaks and isinstance(self.specification.trend, Linear)

    @property
    def has_noisy_counts(self) -> bool:
        """Whether the values are mostly repeats, such as 0 and 1, with a noise that the model must infer."""
        return self.tied and self.specification.flexible and self.specification.infers_noise

    def known_at(self, points: np.ndarray) -> np.ndarray:
        """f in the user's units at those of (points, axes) that have a value without noise, and else NaN."""
        if self.exact is None:
            return np.full(len(points), np.nan)
        own = np.flatnonzero(self.finest[: len(self.rows)])
        return np.append(self.exact[self.rows[own]], np.nan)[match(points, self.observations.nodes.T[own])]

    @cached_property
    def exhausted(self) -> bool:
        """Whether f is known wherever the measure has mass."""
        atoms = self.specification.measure.atoms
        return atoms is not None and not np.isnan(self.known_at(atoms.points)).any()

    @property
    def informed(self) -> bool:
        """Whether the data can tell the size of an answer's error."""
        return not self.featureless or self.exhausted

    def atom_rule(self, seed: int = ANSWER_RULE) -> tuple[np.ndarray, np.ndarray]:
        """Some of the measure's atoms by their rows, and weights that make them stand for all."""
        atoms, wanted = self.specification.measure.atoms, _ATOMS_PER_NODE * len(self.rows)
        assert atoms is not None
        size = next((each for each in _RULE_SIZES if each >= wanted), _RULE_SIZES[-1])
        return atoms.rule(len(atoms) if self.exhausted else size, seed)

    def open_weights(self) -> np.ndarray:
        """That rule as a weight for each atom, less the atoms where f is known, which need no model."""
        atoms = self.specification.measure.atoms
        assert atoms is not None
        known = ~np.isnan(self.known_at(atoms.points))
        return np.bincount(*self.atom_rule(), len(atoms)) - atoms.weights * known

    def link(self, draw: Draw) -> Link:
        """The map from g to f, where f is the mean of an evaluation: it takes in the scatter about g."""
        if self.warp == "none":
            return Link(warps.LINEAR, self.shift, self.scale, 0.0, 1.0)
        rate = warps.curved_rate(draw["curvature"]) if self.warp == "curved" else self.scale
        scatter = rate**2 * (draw["noise"] ** 2 + (draw["amplitude"] * draw["nugget"]) ** 2)
        if self.warp == "sqrt":
            return Link(warps.SQUARE, scatter, 1.0, self.shift, rate)
        rise = (pt if isinstance(scatter, pt.TensorVariable) else np).minimum(
            scatter, warps.MOST_LOG_VARIANCE
        ) / 2
        if self.warp == "log":
            return Link(warps.EXPONENTIAL, 0.0, self.sign, self.shift + rise, rate)
        unit = self.scale / draw["curvature"]
        return Link(warps.EXPONENTIAL, self.shift - unit, unit, rise, rate)

    @property
    def freedom(self) -> int:
        """The nodes, less the trend's terms that have a flat prior."""
        return len(self.rows) - int((self.observations.precision == 0).sum())

    def basis(self, points: np.ndarray) -> np.ndarray:
        """The trend's terms at new (axes, points)."""
        return self.specification.trend.basis(points)

    @property
    def finest(self) -> np.ndarray:
        """Which observations are of f itself, and not of a coarser level."""
        return np.ones(len(self.observations.values), bool)

    @property
    def taken(self) -> np.ndarray:
        """The (nodes, axes) that a new one must not repeat."""
        return self.observations.nodes.T

    @cached_property
    def next_noise_variance(self) -> float:
        """The known noise to expect in a new value: as in the typical one so far."""
        return float(np.median(self.observations.noise_variance))

    def to_arrays(self) -> Arrays:
        """What it takes, besides the specification and the data, to build this problem again."""
        return {}

    def _with(self, change: Change, **fields: Any) -> Self:
        """With the same change to the observations under every warp."""
        warped = {name: each._with(change, **fields) for name, each in self.warped.items()}
        return replace(self, observations=change(self), warped=warped, **fields)

    def rounded(self) -> Problem:
        """The same problem in any units, to the bit: NUTS would amplify a difference in the last digit."""

        def change(problem: Problem) -> algebra.Observations:
            data = problem.observations
            nodes, values, cells, sds = map(
                snap, (data.nodes, data.values, data.cells, np.sqrt(data.noise_variance))
            )
            return data._replace(
                nodes=nodes, values=values, cells=cells, noise_variance=sds**2, basis=snap(data.basis)
            )

        return self._with(change)

    def take(self, kept: np.ndarray) -> Problem:
        """With only these observations, in the same units."""

        def change(problem: Problem) -> algebra.Observations:
            data = problem.observations
            return data._replace(**{name: getattr(data, name)[..., kept] for name in _BY_NODE})

        return self._with(change, rows=self.rows[kept])

    def drawn_from(self, data: Data, rows: np.ndarray, *, noisy: bool | None = None) -> Self:
        """With these rows of the user's data behind its observations."""
        noisy = self.specification.is_noisy(data) if noisy is None else noisy
        problem = self._with(lambda problem: problem.observations, rows=rows)
        return replace(problem, noisy=noisy, exact=None if noisy else data.values)

    def with_pending(self, points: np.ndarray) -> Self:
        """With more nodes (points, axes), whose values mean nothing."""
        basis, ones = self.basis(points.T), np.ones(len(points))

        def change(problem: Problem) -> algebra.Observations:
            data = problem.observations
            typical = data.values.mean() * ones
            more = points.T, typical, problem.next_noise_variance * ones, basis, typical
            pairs = zip(_BY_NODE, more, strict=True)
            return data._replace(**{name: np.hstack([getattr(data, name), each]) for name, each in pairs})

        return self._with(change) if len(points) else self

    def log_likelihood(self, draws: Draws, summary: algebra.Summary) -> np.ndarray:
        if self.featureless:
            return np.zeros(draws.count)
        terms = summary.log_determinant, summary.misfit, summary.log_slope
        return algebra.log_likelihood(*terms, draws["amplitude"], self.freedom, self.integrated)

    def amplitude_factor(self, summary: algebra.Summary, rng: np.random.Generator | None) -> np.ndarray:
        """Each amplitude that was integrated out, over the one assumed: a draw, or else a typical one."""
        if not self.integrated:
            return np.ones(len(summary.misfit))
        chi_square = self.freedom if rng is None else rng.chisquare(self.freedom, len(summary.misfit))
        return np.sqrt(summary.misfit / chi_square)

    def integral(self, mean: Tensor, sd: Tensor, more_variance: Tensor = 0.0) -> tuple[Tensor, Tensor]:
        """The integral's mean and sd, from those of f's mean; `more_variance` is in standard units."""
        mass, variance = self.specification.measure.mass, (sd / self.scale) ** 2 + more_variance
        return mass * mean, mass * self.scale * (variance + (_EPSILON * mean / self.scale) ** 2) ** 0.5


type Change = Callable[[Problem], algebra.Observations]
_BY_NODE = ("nodes", "values", "noise_variance", "basis", "cells")


def _possible_warps(plain: Problem, data: Data) -> list[str]:
    specification, y = plain.specification, data.values
    if specification.warp is not None:
        return [specification.warp]
    # A mean or a noise that the user states is in the units of f.
    stated = specification.mean is not None or specification.noise_prior is not None
    if stated or plain.tied or not plain.has_breaks:
        return []
    margin = _CLEAR_OF_NOISE * data.noise
    one_sign = (y > margin).all() or (y < -margin).all()
    return ["log"] * bool(one_sign) + ["curved"] * (not data.noise.any())
