"""How a simulator is declared, and the distributions of inputs as their sources state them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import stats

from benchmarks.integrands import Integrand


@dataclass(frozen=True)
class Simulator:
    """A function and its inputs, as in `Problem`.

    A product of Gauss rules gives the integral of a smooth one. Any other needs one of these:
    `truth`, a closed form; `break_at`, which maps the other inputs to the value of the first at which f
    has a kink or a jump; or `equivalent`, an easier simulator with the same integral.
    `order` fixes the order of every axis's rule, which is otherwise sought.
    """

    name: str
    f: Integrand
    measure: list
    truth: float | None = None
    break_at: Callable | None = None
    equivalent: Simulator | None = None
    order: int | None = None


def uniform(low: float, high: float):
    """The uniform distribution on [low, high]."""
    return stats.uniform(low, high - low)


def lognormal(median: float, spread: float):
    """The lognormal distribution whose logarithm has the sd `spread`."""
    return stats.lognorm(spread, scale=median)


def lognormal_with(mean: float, sd: float):
    """The lognormal distribution with these moments."""
    ratio = 1 + (sd / mean) ** 2
    return lognormal(mean / math.sqrt(ratio), math.sqrt(math.log(ratio)))


def gumbel(mean: float, sd: float):
    """The Gumbel distribution of maxima with these moments."""
    scale = sd * math.sqrt(6) / math.pi
    return stats.gumbel_r(mean - np.euler_gamma * scale, scale)
