"""The evaluations as log joint densities, and the regression problem that they make near the posterior."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.evidence.atlas import Atlas, Places, around
from pmbq.evidence.coordinates import JointSpecification
from pmbq.evidence.selection import Selection
from pmbq.evidence.trend import LocalTrend, quadratic_size, unwarp, warp
from pmbq.fit.laplace import Normal
from pmbq.gp import algebra
from pmbq.gp.draws import Arrays
from pmbq.gp.functionals import WeightedSum
from pmbq.gp.kernels import Matern52
from pmbq.gp.trend import Quadratic
from pmbq.inputs.data import Data
from pmbq.model.problem import Problem, typical_lengthscale

RADIUS = 30.0  # in local coordinates: the GP sees no node beyond it
# Simulators often write −inf as a huge negative number: below the first, or repeated this far down.
_MINUS_INF, _SENTINEL_DEPTH = -1e100, 1e4
_BULK_DEPTH, _CORE_DEPTH = 3.0, 8.0  # nats, plus one a parameter: what holds most mass, and all that matters
# This gain in nats, over the latest nodes, shows that the top still lies ahead.
_RISE, _LATEST_PER_AXIS = 1.0, 3
_SLACK = 0.05  # the share of its depth to which a deep value is fitted
_SLACK_POWER = 3  # of the depth, by which that share sets in across the core's edge
_KNEE = 1.5  # core depths, plus |u|², below which depth counts on a log scale
_KNEE_SLACK = 0.3  # the share of that compressed part which is added to a value's slack
_NOISE_FLOOR, _ROUNDING = 1e-5, 1e-13  # no value is fitted more closely: in nats, and relative to the best
_FEWEST_VALUES, _VALUES_PER_AXIS = 8, 4  # finite ones, for an answer
_SCALE = 2.0  # nats: the unit of the amplitude's prior
_TERM_TOLERANCE = 0.03  # nats: what the trend's terms are expected to leave of a high value
_HUDDLE = 0.3  # sds: nodes as close as a climb's differences tell no more of an island's shape than one
_REMAINDER_SCALE, _REMAINDER_FLOOR = 0.005, 3e-4  # nats: they take the place of the scale and the floor
_WELL_POSED = 1e-4  # the least singular value of a basis at the nodes, over the greatest
_SOFT_DEPTH = 0.8  # core depths, over which the warp of the values halves the GP's share of an error


def fewest_values(dim: int) -> int:
    """The finite values that a first fit needs."""
    return 2 * dim + 3


@dataclass(frozen=True, eq=False)
class LogJoint:
    """All evaluations, as log joint densities: per unit of latent space or, with an atlas, of local."""

    specification: JointSpecification
    data: Data
    atlas: Atlas | None = None
    aside: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # rows, maybe on an uncharted mode

    @cached_property
    def latent(self) -> np.ndarray:
        return self.specification.to_latent(self.data.nodes)

    @cached_property
    def latent_values(self) -> np.ndarray:
        return np.where(self.feasible, self.data.values + self.specification.log_weight(self.latent), -np.inf)

    @cached_property
    def places(self) -> Places:
        assert self.atlas is not None
        return self.atlas.locate(self.latent)

    @cached_property
    def values(self) -> np.ndarray:
        values = self.latent_values + (0.0 if self.atlas is None else self.places.log_volume)
        values[self.aside] = -np.inf
        return values

    @cached_property
    def feasible(self) -> np.ndarray:
        """Where the likelihood is above zero."""
        values = self.data.values
        feasible = values > _MINUS_INF
        if feasible.any() and (floor := values[feasible].min()) < values.max() - _SENTINEL_DEPTH:
            feasible &= (values > floor) | (len(np.unique(self.data.nodes[values == floor], axis=0)) == 1)
        return feasible

    @property
    def can_be_fitted(self) -> bool:
        """Whether there are enough finite values, and not all in one plane."""
        points, dim = self.latent[self.distinct], self.latent.shape[1]
        return len(points) >= fewest_values(dim) and np.linalg.matrix_rank(points - points[0], 1e-9) == dim

    @cached_property
    def distinct(self) -> np.ndarray:
        """The rows with a likelihood above zero, less repeats and those set aside."""
        rows = np.setdiff1d(np.flatnonzero(self.feasible), self.aside)
        return rows[self.data.take(rows).distinct_rows(self.specification.measure)] if len(rows) else rows

    @property
    def best(self) -> float:
        return float(self.values.max())

    @property
    def temperature(self) -> float:
        assert self.atlas is not None
        return self.atlas.temperature

    def _least_temperature(self) -> float:
        """The least, from 1 up, at which enough nodes lie in the bulk of the tempered posterior."""
        dim, depths = self.latent.shape[1], np.sort(self.best - self.values[self.distinct])
        enough = max(dim + 2, min(len(depths) // 2, fewest_values(dim)))
        return max(1.0, float(depths[enough - 1]) / (_BULK_DEPTH + dim))

    @property
    def depth(self) -> np.ndarray:
        """How far below the best each node is, in tempered nats."""
        return (self.best - self.values) / self.temperature

    @property
    def core_depth(self) -> float:
        """The depth down to which the posterior has mass that matters."""
        return _CORE_DEPTH + self.latent.shape[1]

    @property
    def in_core(self) -> np.ndarray:
        return self.depth <= self.core_depth

    @property
    def is_rising(self) -> bool:
        """Whether the latest nodes still gain height, as they do on the way up a ridge."""
        earlier = self.values[: -_LATEST_PER_AXIS * self.latent.shape[1]]
        return bool(self.best > earlier.max(initial=-np.inf) + _RISE)

    def slack(self, depth: np.ndarray) -> np.ndarray:
        """The sd to which the GP must fit a value this deep. An exact fit would spend it on no mass."""
        ratio = np.clip(depth / self.core_depth, 0, 1e6) ** _SLACK_POWER
        return _SLACK * np.abs(depth) * ratio / (1 + ratio)

    def highest(self, island: int) -> np.ndarray:
        """The rows on this island, the highest first."""
        rows = self.distinct[self.places.island[self.distinct] == island]
        return rows[np.argsort(-self.values[rows], kind="stable")]

    def charted(self, last: Atlas | None, symmetries: np.ndarray) -> LogJoint:
        """Under the last atlas, or a first one, brought up to date with the nodes."""
        joint = replace(self, atlas=replace(last, symmetries=symmetries) if last else self._first(symmetries))
        while True:
            atlas = joint.atlas
            assert atlas is not None
            temperature, straight = joint._least_temperature(), joint.places.straight
            high = joint.values >= joint.best - temperature * joint.core_depth
            cores = [straight[high & (joint.places.island == each)] for each in range(len(atlas))]
            adjusted = replace(self, atlas=atlas.adjusted(temperature, cores))
            bare = [each for each in np.argsort(atlas.shares) if not adjusted._can_hold(each)]
            if len(atlas) == 1 or not bare:
                return adjusted
            joint = replace(self, atlas=atlas.without(bare[0]))

    def _first(self, symmetries: np.ndarray) -> Atlas:
        funnel, dim = self.specification.funnel, self.latent.shape[1]
        top = funnel.straighten(self.latent[[(self.values + funnel.log_volume(self.latent)).argmax()]])[0]
        folded = replace(
            self, atlas=(atlas := Atlas((Normal(top, np.eye(dim)),), np.ones(1), 1.0, funnel, symmetries))
        )
        island = around(folded.places.straight[folded.highest(0)[: fewest_values(dim)]])
        return replace(atlas, islands=(island,), temperature=folded._least_temperature())

    def _can_hold(self, island: int) -> bool:
        """Whether an island has mass that matters, and the nodes to fit a plane to."""
        rows = self.highest(island)
        scores = self.places.score[rows[self.places.radius[rows] < RADIUS]]
        return bool(self.in_core[rows].any()) and _is_well_posed(np.c_[scores, np.ones(len(scores))].T)


def _is_well_posed(basis: np.ndarray, spare: int = 0) -> bool:
    """Whether the nodes determine each of (terms, nodes), with some to spare."""
    return basis.shape[1] >= len(basis) + spare and np.linalg.cond(basis) < 1 / _WELL_POSED


@dataclass(frozen=True, eq=False)
class JointProblem(Problem):
    """The GP's value is (warp(height) − warp(baseline)) / scale, in tempered nats below the best value.

    The baseline is the log of the atlas's normals. So little is left for the GP where they fit, and it falls
    back on them far from the nodes.

    A log density strays from any simple shape about in proportion to its depth, so the warp is a shifted
    logarithm of that. It is left out where the trend has terms, which hold for the values as they are.
    """

    joint: LogJoint
    atlas: Atlas
    selection: Selection | None  # of terms for the trend, besides its quadratics
    doubt: int | None = None  # the row of a node that may lie on a mode that is not measured
    hiding: float = 0.0  # the chance that the nodes would have missed a twin of the known modes

    @classmethod
    def localise(cls, joint: LogJoint, selection: Selection | None, *, reselect: bool = True) -> JointProblem:
        atlas = joint.atlas
        assert atlas is not None
        places, dim = joint.places, joint.latent.shape[1]
        rows = joint.distinct[places.radius[joint.distinct] < RADIUS]
        local, depth = places.local()[rows], joint.depth[rows]
        known = np.hypot(joint.data.noise[rows], _ROUNDING * abs(joint.best)) / atlas.temperature
        high = [places.score[(places.island == each) & joint.in_core] for each in range(len(atlas))]
        determined = tuple(_is_well_posed(Quadratic().basis(each.T), dim + 2) for each in high)
        trend = LocalTrend(specification=joint.specification, atlas=atlas, determined=determined)
        # Far below the island's normal lies a wall, which must not set the GP's amplitude.
        knee, baseline = _KNEE * joint.core_depth + places.radius[rows] ** 2, atlas.baseline(local)
        walls, values = depth > knee, -depth - baseline
        sds = np.hypot(known, joint.slack(depth) + _KNEE_SLACK * np.maximum(depth - knee, 0))
        weights = 1 / np.hypot(sds, _TERM_TOLERANCE)
        if reselect:
            selection = trend.select(local, values, weights, selection) if len(atlas) == 1 else None
            if selection is not None:
                flat = trend.with_terms(selection, local[~walls], weights[~walls]).flat_basis(local)
                foreseen = -baseline - np.linalg.lstsq((flat * weights).T, values * weights)[0] @ flat
                # Deep values have little weight, but terms that put mass on one of them are wrong.
                refuted = ((depth > joint.core_depth) & (foreseen < depth / 2)).any()
                selection = None if refuted or (selection.curved and not determined[0]) else selection
        if selection is None:
            trend = replace(trend, softening=1 / (_SOFT_DEPTH * joint.core_depth))
            excess = knee * np.log(np.maximum(depth / knee, 1))
            depth = np.minimum(depth, knee) + excess
            values = warp(-depth, trend.softening) - warp(baseline, trend.softening)
            sds = np.hypot(known, joint.slack(depth) + _KNEE_SLACK * excess) / (1 + trend.softening * depth)
        else:
            trend = trend.with_terms(selection, local[~walls], weights[~walls])
            kept = ~walls | trend.is_within_range(local)
            rows, local, values, sds = rows[kept], local[kept], values[kept], sds[kept]

        scale, floor = (_SCALE, _NOISE_FLOOR) if selection is None else (_REMAINDER_SCALE, _REMAINDER_FLOOR)
        observations = algebra.Observations(
            np.ascontiguousarray(local.T),
            np.ones(dim),
            values / scale,
            (sds**2 + floor**2) / scale**2,
            trend.basis(local.T),
            trend.precision(dim),
            np.zeros(len(rows)),
            0.0,
        )
        specification = joint.specification.local(trend)
        if selection is not None:  # they leave too little to tell more than its amplitude by
            remainder = Matern52(typical_lengthscale(observations.normal))
            specification = replace(specification, kernels=(remainder,), flexible=False)
        return cls(specification, observations, rows, 0.0, scale, False, False, joint, atlas, selection)

    @property
    def has_breaks(self) -> bool:
        return False

    @property
    def stretches(self) -> bool:
        """The warp of an axis is exponential, so it cannot reach as far as a second island."""
        return len(self.atlas) == 1 and self.selection is None

    @cached_property
    def next_noise_variance(self) -> float:
        """That of a high value; `slack_variance` adds to it for a deep one."""
        return float(self.observations.noise_variance.min())

    def slack_variance(self, height: np.ndarray) -> np.ndarray:
        """The further noise of a new value at this height, in the GP's units."""
        return (self.joint.slack(-height) / self.units(height)) ** 2

    @classmethod
    def recalled(cls, joint: LogJoint, arrays: Arrays) -> JointProblem:
        joint = replace(
            joint, atlas=Atlas.recalled(arrays, joint.specification.funnel), aside=arrays["aside"]
        )
        problem = cls.localise(joint, Selection.recalled(arrays), reselect=False)
        doubt = next(iter(arrays["doubt"].tolist()), None)
        return replace(problem, doubt=doubt, hiding=float(arrays.get("hiding", 0.0)))

    def to_arrays(self) -> Arrays:
        doubt = np.array([] if self.doubt is None else [self.doubt], int)
        selection = {} if self.selection is None else self.selection.to_arrays()
        search = {"aside": self.joint.aside, "doubt": doubt, "hiding": np.array(self.hiding)}
        return self.atlas.to_arrays() | selection | search

    @property
    def _softening(self) -> float:
        trend = self.specification.trend
        assert isinstance(trend, LocalTrend)
        return trend.softening

    def units(self, height: np.ndarray) -> np.ndarray:
        """Nats per unit of the GP's values, at these heights."""
        return self.scale * (self.atlas.temperature - self._softening * np.minimum(height, 0))

    def height(self, local: np.ndarray, value: np.ndarray) -> np.ndarray:
        """The log joint density less the best one, in nats, from the GP's values at local points."""
        baseline, softening = self.atlas.baseline(local), self._softening
        if not softening:
            return self.atlas.temperature * (baseline + self.scale * value)
        return self.atlas.temperature * unwarp(warp(baseline, softening) + self.scale * value, softening)

    def mean_height(self, local: np.ndarray, height: np.ndarray, weights: np.ndarray) -> WeightedSum:
        """The weighted mean of the heights at local points, in nats, to first order in the GP."""
        return WeightedSum(local, weights * self.units(height))

    @property
    def log_offset(self) -> float:
        """log Z, less the log of the integral of exp(height) over local coordinates."""
        return self.joint.best + float(np.log(len(self.atlas.symmetries)))

    @property
    def shortage(self) -> int:
        """How many values are lacking. With fewer, the trend alone would fit any shape exactly."""
        dim = self.joint.latent.shape[1]
        needed = max(_FEWEST_VALUES + _VALUES_PER_AXIS * dim, quadratic_size(dim) + dim + 2)
        return max(needed - len(self.joint.distinct), 0)

    @cached_property
    def starved(self) -> np.ndarray:
        """Whether each of several islands has too few high nodes to tell its shape."""
        joint, dim = self.joint, self.joint.latent.shape[1]
        high = joint.places.local()[joint.in_core]
        apart = ~np.tril(cdist(high, high) < _HUDDLE, -1).any(1)
        counts = np.bincount(joint.places.island[joint.in_core][apart], minlength=len(self.atlas))
        return (counts < quadratic_size(dim) + 2) & (len(self.atlas) > 1)
