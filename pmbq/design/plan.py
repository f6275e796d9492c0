"""Plan the rest of a budget, so that each node is placed with the later ones in mind.

Greedy choices halve the largest gap. But n nodes that are placed together can integrate far more than n
functions exactly, as Gauss's do. So all the nodes still to come slide down the gradient of the integral's log
variance, averaged over draws. The most urgent are evaluated first, and the rest slide again as more is known.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pmbq.design.acquisitions import Acquisition
from pmbq.design.descent import descend
from pmbq.design.region import search_bounds
from pmbq.design.search import best_node
from pmbq.design.sequence import is_new, space_filling
from pmbq.gp.draws import Arrays
from pmbq.model.problem import snap

# A longer budget is planned in stages, since each planned node costs as much as an evaluated one.
HORIZON = 80
_GROWTH = 1.25  # of the nodes, after which the plan slides again
_SLIDES = 40  # steps of descent each time; the integral's sd falls about as the root of their number
_SPARE = 4  # nodes; a plan that is longer than the budget by more is made anew
_STEP = 0.003  # of the differences, in gaps between nodes


class Plan(NamedTuple):
    nodes: np.ndarray  # (nodes, axes) in standard coordinates, the most urgent first
    made_at: int  # the number of nodes, told or pending, when it last slid
    end: int  # and when it will be used up

    @classmethod
    def recalled(cls, memory: Arrays, dim: int) -> Plan:
        return cls(memory.get("plan", np.empty((0, dim))), *map(int, memory.get("plan_span", (0, 0))))

    def to_arrays(self) -> Arrays:
        return {"plan": self.nodes, "plan_span": np.array([self.made_at, self.end])}

    def advanced(
        self, worth: Callable[[], Acquisition], taken: int, left: int, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, Plan]:
        """The next `count` of the `left` nodes that are to follow those `taken`, and the rest of the plan."""
        followed = taken + len(self.nodes) == self.end and count <= len(self.nodes) <= left
        plan = self
        half_used = 2 * taken >= self.made_at + self.end  # the last nodes make up for the others
        if not followed or half_used or taken >= _GROWTH * self.made_at:
            nodes = _revised(worth(), self.nodes, left, count, rng)
            plan = Plan(nodes, taken, taken + len(nodes))
        return plan.nodes[:count], plan._replace(nodes=plan.nodes[count:])


def _revised(
    worth: Acquisition, plan: np.ndarray, left: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    measure = worth.surrogate.problem.specification.measure
    if not count <= len(plan) <= left + _SPARE or len(plan) < min(left, HORIZON // 4):
        size = left if left <= HORIZON else max(count, HORIZON // 2)
        plan = space_filling(measure, worth.informed.nodes, size, rng)
    # Other nodes may have taken their turns, so the least useful go.
    plan = plan[np.argsort(-worth(plan))[:left]]
    # Sliding is local. This search of the whole domain finds any gap that it has left.
    others = replace(worth, pending=np.vstack([worth.pending, plan[:-1]]))
    plan = snap(_slide(worth, np.vstack([plan[:-1], best_node(others, plan[-1:], rng)])))
    plan = plan[np.argsort(-worth(plan))]
    for row in np.flatnonzero(~_are_new(plan, worth.informed.nodes)):  # two can slide into one corner
        rest = np.vstack([worth.pending, np.delete(plan, row, axis=0)])
        plan[row] = best_node(replace(worth, pending=rest), plan[:0], rng)
    return plan


def _are_new(plan: np.ndarray, taken: np.ndarray) -> np.ndarray:
    return np.array([is_new(plan[[row]], np.vstack([taken, plan[:row]]))[0] for row in range(len(plan))])


def _slide(worth: Acquisition, plan: np.ndarray) -> np.ndarray:
    surrogate, (size, dim) = worth.informed, plan.shape
    normal, gain = surrogate.problem.specification.measure.normal, surrogate.gain**2
    gap = np.where(normal, 4.0, 1.0) * (len(surrogate.nodes) + size) ** (-1 / dim)
    stencil = _STEP * gap * np.vstack([np.eye(dim), np.zeros(dim)])

    def log_variance(points: np.ndarray) -> tuple[float, np.ndarray]:
        # The variance changes with a node at −2 × its weight × the slope of cov(F, f(x)) there.
        informed = surrogate.with_pending(points)
        around = (points[:, None] + stencil).reshape(-1, dim)
        covariance = informed.predict(around).covariance.reshape(-1, size, dim + 1)
        slope = (covariance[..., :-1] - covariance[..., -1:]) / (_STEP * gap)
        beyond, outward = surrogate.unexplored.left_by(points)
        variance = gain * informed.variance()[:, None] + beyond
        weights = gain * informed.node_weights()[:, -size:]
        return np.log(variance).mean(), (
            (outward - 2 * weights[..., None] * slope) / variance[..., None]
        ).mean(0)

    return descend(log_variance, plan, search_bounds(surrogate), gap, _SLIDES)
