"""The compiled log density of one member's PyMC model, over a flat unconstrained vector.

A model is compiled once for its structure. The numbers of nodes and axes, the kernel's profile, and
which hyperparameters are fixed or have default priors are all data; only a user's prior is structure.
"""

import functools
import math
from collections.abc import Callable
from itertools import compress
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph import clone_replace, rewrite_graph, vectorize_graph

from pmbq.fit.skew import Skew, bend
from pmbq.gp import algebra
from pmbq.gp.draws import Draws
from pmbq.gp.sharing import across_cores
from pmbq.gp.tracing import (
    as_argument,
    as_symbols,
    flatten,
    jit,
    needed,
    placeholders,
    pytensor_flags,
    refill,
)
from pmbq.inputs.interpreted import INTERPRETED, interpreting
from pmbq.model.hyperparameters import named
from pmbq.model.members import Member
from pmbq.model.problem import WARPS, Problem
from pmbq.model.pymc_model import Inputs, Layout, add_hyperparameters, add_likelihood, describe

_PRIOR_DRAWS = 200
_SCAN = np.arange(-3.6, 2.5, 0.6)  # sds of the lengthscales' prior

type LogDensity = Callable[[np.ndarray], tuple[float, np.ndarray]]


class _Template:
    """The model with symbols for its numbers and a variable for every default prior, free or not."""

    def __init__(self, inputs: Inputs, layout: Layout) -> None:
        self.inputs = placeholders([as_argument(each) for each in flatten(inputs)[0]])
        self._symbols = refill(inputs, iter(self.inputs))
        self.sampled = tuple(each for each in named(inputs.free) if each.variables)
        with interpreting(), pm.Model(model=None, check_bounds=False) as self.model:
            # A user's prior may have one entry an axis, so it fixes their number.
            dim = len(inputs.data.normal) if layout.given else self._symbols.data.normal.shape[0]
            self.draw = add_hyperparameters(self._symbols, layout._replace(defaults=self.sampled), dim)
            add_likelihood(self._symbols, self.draw)
        self._compiled: tuple[Callable[..., Any], list[bool]] | None = None
        self._prior_draws: dict[int, list[np.ndarray]] = {}
        self.prior_summaries: dict[int, np.ndarray] = {}  # the median of each of those, over a robust sd

    @pytensor_flags()
    def log_density(self, example: list[np.ndarray]) -> tuple[Callable[..., Any], list[bool]]:
        """A function of z that gives the log density and its gradient, and which other arguments it takes.

        Those are `wanted`, an affine map from z to a skew's coordinates, that skew, `edges` and the inputs.
        The skew's position holds the variables end to end, and is cut apart at the edges. If `wanted` is 0,
        so is the likelihood's gradient, at almost no cost.
        """
        if self._compiled is None:
            z, shift, centre, tilt = pt.dvectors(4)
            wanted, (scale, factor), edges = pt.dscalar(), pt.dmatrices(2), pt.lvector()
            with interpreting():
                terms = self.model.logp(sum=False)
            free = [self._symbols.free[each.name] for each in self.sampled for _ in each.variables]
            for index, mask in enumerate(free):
                terms[index] *= mask[0] if mask.ndim > terms[index].ndim else mask
            logp = pt.add(*(term.sum() for term in terms))
            logp = rewrite_graph(logp, include=["canonicalize", "stabilize", "local_remove_check_parameter"])
            w, slope, turn = bend(shift + (scale * z).sum(1), tilt)
            values, flat = self.model.value_vars, centre + (factor * w).sum(1)
            gradient = pt.concatenate([each.ravel() for each in pt.grad(wanted * logp, values)])
            pieces = {
                value: flat[edges[index] : edges[index + 1]] if value.ndim else flat[edges[index]]
                for index, value in enumerate(values)
            }
            by_u = (factor * gradient[:, None]).sum(0) * slope + turn / slope
            outputs = clone_replace([logp + pt.log(slope).sum(), (scale * by_u[:, None]).sum(0)], pieces)
            inputs = [z, wanted, shift, scale, centre, factor, tilt, edges, *self.inputs]
            used = needed(inputs, outputs)
            self._compiled = jit([*compress(inputs, used)], outputs, [*compress(example, used)]), used
        return self._compiled

    @functools.cached_property
    @pytensor_flags()
    def hyperparameters(self) -> Callable[..., list[np.ndarray]]:
        """A function of each variable's draws, then the inputs."""
        values = self.model.value_vars
        batches = [pt.tensor(dtype="float64", shape=(None, *value.type.shape)) for value in values]
        with interpreting():
            outputs = self.model.replace_rvs_by_values(list(self.draw.values()))
            outputs = vectorize_graph(outputs, dict(zip(values, batches, strict=True)))
        return pytensor.function(
            [*batches, *self.inputs], outputs, mode=INTERPRETED, on_unused_input="ignore"
        )

    def prior_draws(self, inputs: Inputs, layout: Layout) -> list[np.ndarray]:
        """Unconstrained draws of each variable, (draws, size), to start from and to scale by."""
        if (dim := len(inputs.data.normal)) not in self._prior_draws:
            with interpreting(), pm.Model(model=None) as model:
                add_hyperparameters(as_symbols(inputs), layout._replace(defaults=self.sampled), dim)
                forward = [
                    rv
                    if (transform := model.rvs_to_transforms[rv]) is None
                    else transform.forward(rv, *rv.owner.inputs)
                    for rv in model.free_RVs
                ]
                drawn = pm.draw(forward, _PRIOR_DRAWS, random_seed=0, mode=INTERPRETED)
            self._prior_draws[dim] = [each.reshape(_PRIOR_DRAWS, -1) for each in drawn]
            low, median, high = np.quantile(np.hstack(self._prior_draws[dim]), [0.16, 0.5, 0.84], axis=0)
            self.prior_summaries[dim] = np.array([median, (high - low) / 2])
        return self._prior_draws[dim]


_templates: dict[Any, _Template] = {}


class Density:
    """The posterior of one member's hyperparameters."""

    def __init__(self, problem: Problem, member: Member) -> None:
        inputs, layout = describe(problem, member)
        leaves, functions = flatten(inputs)
        structure = functions, tuple(layout.given.items()), bool(layout.given) * len(inputs.data.normal)
        if structure not in _templates:
            _templates[structure] = _Template(inputs, layout)
        self._template, self._inputs, self._arguments = (
            _templates[structure],
            inputs,
            [*map(as_argument, leaves)],
        )
        self.member, self.entries = member, len(problem.rows) ** 2

        draws = self._template.prior_draws(inputs, layout)
        sizes = [each.shape[1] for each in draws]
        self._edges = np.cumsum([0, *sizes])
        self._names = np.repeat([rv.name for rv in self._template.model.free_RVs], sizes)
        masks = [inputs.free[each.name].ravel() for each in self._template.sampled for _ in each.variables]
        masks += [np.ones(size) for size in sizes[len(masks) :]]  # the user's own priors
        # Which of the template's variables are free. A position holds those; the others stay at 0.
        self.free = np.concatenate([mask[:size] for mask, size in zip(masks, sizes, strict=True)]) > 0
        self._spread = np.eye(sum(sizes))[:, self.free]
        self.prior_draws = np.hstack(draws)[:, self.free]
        self.dim = self.prior_draws.shape[1]
        self.prior_median, self.prior_sd = self._template.prior_summaries[len(inputs.data.normal)][
            :, self.free
        ]
        if self.dim:
            self._at, self._value_at = (self._bind(self._arguments, gradient=each) for each in (True, False))

    def _bind(
        self,
        numbers: list[np.ndarray],
        affine: tuple[np.ndarray, np.ndarray] | None = None,
        skew: Skew | None = None,
        *,
        gradient: bool = True,
    ) -> LogDensity:
        plain = Skew.none(self.dim)
        skew, affine = skew or plain, affine or (plain.centre, plain.factor)
        maps = gradient, *affine, self._spread @ skew.centre, self._spread @ skew.factor, skew.tilt
        arguments = (*map(as_argument, maps), self._edges, *numbers)
        function, used = self._template.log_density([self.prior_draws[0].copy(), *arguments])
        arguments = tuple(compress(arguments, used[1:]))

        def at(z: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = function(z, *arguments)
            value = float(value)
            # One slope stands for all, since the affine map spreads a NaN to each.
            return (value, gradient) if math.isfinite(value + gradient[0]) else (-np.inf, np.zeros(len(z)))

        return at

    def whitened(self, centre: np.ndarray, factor: np.ndarray, skew: Skew) -> LogDensity:
        """The density of z, where centre + factor·z is in the skew's coordinates."""
        return self._bind(self._arguments, (centre, factor), skew)

    def __call__(self, position: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density, which is −inf where it cannot be computed, and its gradient."""
        return self._at(position)

    def log_density(self, positions: np.ndarray) -> np.ndarray:
        rows = list(as_argument(positions))
        return np.array([value for value, _ in across_cores(self._value_at, rows, entries=self.entries)])

    def lengthscale_scan(self, start: np.ndarray) -> np.ndarray:
        """The start, and it with all lengthscales together from far below the prior's median to above."""
        moved = np.isin(self._names, ["lengthscale_shared", "lengthscale"])[self.free]
        scan = self.prior_median + _SCAN[:, None] * self.prior_sd
        return np.vstack([start, np.where(moved, scan, start)])

    def smooth_errors(self, start: np.ndarray) -> list[np.ndarray]:
        """With levels, the start with them far apart, but by a smooth difference: a mode of its own."""
        names, moved = self._names[self.free], {"level_error": 0.0, "level_smoothing_shared": 3.0}
        other = np.array([moved.get(name, each) for name, each in zip(names, start, strict=True)])
        return [other] * ("level_smoothing_shared" in names)

    def unplaced(self, widened: np.ndarray, axes: int | slice = slice(None)) -> np.ndarray:
        """Without the places of its breaks, each of which holds only within its own member's range."""
        out = widened.copy()
        out[np.flatnonzero(self._names == "break_place_raw")[axes]] = np.nan
        return out

    def widened(self, position: np.ndarray) -> np.ndarray:
        """A position in terms that all members share: NaN stands for a variable that this one lacks."""
        return np.where(self.free, self._spread @ position, np.nan)

    def narrowed(self, widened: np.ndarray | None) -> np.ndarray:
        """This member's part of that, with the prior's median for what is missing."""
        median = self.prior_median
        known = median if widened is None or len(widened) != len(self.free) else widened[self.free]
        return np.where(np.isnan(known), median, known)

    def log_prior(self, positions: np.ndarray) -> np.ndarray:
        if not self.dim:
            return np.zeros(len(positions))
        data = self._inputs.data
        one, terms = np.ones(1), np.ones(len(data.precision))
        one_node = algebra.Observations(
            data.nodes[:, :1], data.normal, one, one, terms[:, None], terms, one, 0.0
        )
        inputs = self._inputs._replace(data=one_node, informative=0.0)
        at = self._bind([*map(as_argument, flatten(inputs)[0])], gradient=False)
        return np.array([at(position)[0] for position in as_argument(positions)])

    def draws(self, positions: np.ndarray) -> Draws:
        """The hyperparameters, in standard units, at each position."""
        pieces = np.split(positions @ self._spread.T, self._edges[1:-1], axis=1)
        values = self._template.model.value_vars
        batches = [piece if value.ndim else piece[:, 0] for piece, value in zip(pieces, values, strict=True)]
        with pytensor_flags():  # its lock: an interpreted function has one set of storage for all threads
            outputs = self._template.hyperparameters(*batches, *self._arguments)
        shapes = [(len(positions), *np.shape(each)) for each in self._inputs.fixed.values()]
        columns = (np.broadcast_to(*each).copy() for each in zip(outputs, shapes, strict=True))
        draws = Draws(
            zip(self._template.draw, columns, strict=True),
            kernel=np.full(len(positions), self.member.kernel),
            warp=np.full(len(positions), WARPS.index(self.member.warp)),
        )
        cut = self.member.cut
        return draws.replace(**cut.draws(self._inputs.data.normal > 0, len(positions))) if cut else draws
