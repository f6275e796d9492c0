"""The integral of f over the measure."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pmbq.gp import cuts, rules
from pmbq.gp.functionals import Expectation, ProductRules
from pmbq.gp.sharing import across_cores
from pmbq.gp.warps import LINEAR, Link, has_cut
from pmbq.surrogate import Surrogate
from pmbq.targets.sums import AtomSum
from pmbq.targets.target import Answer

_WARPING = ("warp", "stretch_low", "stretch_high", "lean", "skew", "break_focus", "break_jump", "break_fade")


@dataclass(frozen=True)  # so that all are equal, and a result can keep its draws ready for one
class Integral:
    def answer(self, surrogate: Surrogate, rng: np.random.Generator) -> Answer:
        problem, count = surrogate.problem, len(surrogate)
        means, sds = self._moments(surrogate, rng)
        if (lost := ~np.isfinite(means + sds)).any() and not lost.all():  # an exponent overflowed
            widest = np.where(lost, 0, sds).argmax()
            means[lost], sds[lost] = means[widest], sds[widest]
        # Evenly spread, so that a rare break gets its share of the draws.
        beyond = surrogate.unexplored.integral_variance((rng.permutation(count) + 0.5) / count)
        return Answer(*problem.integral(means, sds, beyond), informed=problem.informed)

    def _moments(self, surrogate: Surrogate, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        problem, warped = surrogate.problem, _is_warped(surrogate)
        if (atoms := problem.specification.measure.atoms) is not None:
            return AtomSum(surrogate, atoms).moments()
        means, sds = np.empty((2, len(surrogate)))
        if warped.any():
            means[warped], sds[warped] = np.array(_by_rule(surrogate.take(warped), lambda each: each[:2])).T
        if not warped.all():
            summary = self.linearised(surrogate.take(~warped), rng).summarise()
            means[~warped] = problem.shift + problem.scale * summary.mean
            sds[~warped] = problem.scale * np.sqrt(summary.variance)
        return means, sds

    def linearised(self, surrogate: Surrogate, rng: np.random.Generator) -> Surrogate:
        if (atoms := surrogate.problem.specification.measure.atoms) is not None:
            return surrogate.asked(AtomSum(surrogate, atoms).linearised())
        if _is_warped(surrogate).any():
            return surrogate.asked(
                ProductRules(
                    _by_rule(surrogate, lambda each: each), surrogate.problem.scale, surrogate.above_cuts
                )
            )
        return surrogate.asked(Expectation(surrogate.problem.specification.measure.normal))


def _is_warped(surrogate: Surrogate) -> np.ndarray:
    """Which draws have no closed form."""
    discrete = surrogate.problem.specification.measure.discrete.any()
    return np.column_stack([surrogate.draws[name] for name in _WARPING]).any(1) | discrete


def _by_rule[T](surrogate: Surrogate, keep: Callable[[rules.Linearised], T]) -> list[T]:
    data, discrete = surrogate.problem.observations, surrogate.problem.specification.measure.discrete_rules
    trend, region = surrogate.problem.specification.trend, surrogate.above_cuts
    rule = {
        linear: rules.Rule.for_nodes(
            data.nodes,
            data.normal > 0,
            trend,
            discrete,
            linear=linear,
            far=bool(surrogate.draws["slope"].any()),
        )
        for linear in (False, True)
    }

    def integrate(row: tuple) -> T:
        draw, link = row[0], Link(*row[1:])
        if region is None or not has_cut(draw):
            return keep(rules.integrate(*surrogate.process(draw), link, rule[link.kind == LINEAR]))
        whole = rules.integrate(*surrogate.process(cuts.uncut(draw)), link, rule[True])
        return keep(cuts.integrate(*surrogate.process(draw), link, whole, region))

    rows = list(zip(surrogate.draws.each(), *surrogate.link, strict=True))
    return across_cores(integrate, rows, entries=data.nodes.size * rule[False].atoms)
