"""Solvers at several resolutions. Each takes (points, axes) and a resolution."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, stats

from benchmarks.simulators.definition import lognormal, uniform


@dataclass(frozen=True)
class Solver:
    name: str
    solve: Callable[[np.ndarray, int], np.ndarray]
    measure: list
    coarse: int  # this and the next: resolutions whose work is about as 1 to 20
    fine: int
    order: int  # of the Gauss rule on each axis that gives the truth
    power: int = 1  # of the resolution, in the work
    ladder: tuple[int, ...] = ()  # resolutions for a run with more levels


def _euler(slope, state, end, steps):
    for step in range(steps):
        state = state + end / steps * slope(step * end / steps, state)
    return state


def _heun(slope, state, end, steps):
    h = end / steps
    for step in range(steps):
        first = slope(step * h, state)
        state = state + h / 2 * (first + slope((step + 1) * h, state + h * first))
    return state


def _forrester(X, fine):
    f = (6 * X[:, 0] - 2) ** 2 * np.sin(12 * X[:, 0] - 4)
    return f if fine else 0.5 * f + 10 * (X[:, 0] - 0.5) - 5


def _prey(X, steps):
    """Lotka and Volterra's equations: the prey at time 4."""
    growth, death, start = X.T

    def slope(t, s):
        return np.array([growth * s[0] - s[0] * s[1], s[0] * s[1] - death * s[1]])

    return _heun(slope, np.array([start, np.ones(len(X))]), 4.0, steps)[0]


def _rod(X, cells):
    """The mean temperature of a heated rod with a random conductivity, by the midpoint rule."""
    at = (np.arange(cells) + 0.5) / cells
    resistance = np.exp(-sum(0.8 / k * X[:, [k - 1]] * np.cos(k * np.pi * at) for k in range(1, 5)))
    peak = (at * resistance).sum(1) / resistance.sum(1)
    return ((peak[:, None] - at) ** 2 * resistance).mean(1)


def _detail(X, fine):
    """The fine level has a ripple that the coarse one lacks."""
    return np.cos(1 + X @ [2.5, 3, 1.5]) + fine * 0.05 * np.sin(7 * X[:, 0] + 4 * X[:, 1] * X[:, 2])


def _reactor(X, steps):
    """The yield of the middle step of two reactions, with Euler's method."""
    first, second = X.T

    def slope(t, s):
        return np.array([-first * s[0] ** 2, first * s[0] ** 2 - second * s[1]])

    return _euler(slope, np.array([np.ones(len(X)), np.zeros(len(X))]), 3.0, steps)[1]


def _epidemic(X, steps):
    """The share who have been infected by day 80 of an SEIR epidemic, with Heun's method."""
    contact, latent, infectious = X.T

    def slope(t, s):
        new, ill = contact * s[0] * s[2], s[1] / latent
        return np.array([-new, new - ill, ill - s[2] / infectious])

    return 1 - _heun(slope, np.outer([0.998, 0.001, 0.001], np.ones(len(X))), 80.0, steps)[0]


def _pendulum(X, steps):
    """The angle of a damped pendulum at time 6, with Heun's method."""
    start, damping, stiffness = X.T

    def slope(t, s):
        return np.array([s[1], -damping * s[1] - stiffness * np.sin(s[0])])

    return _heun(slope, np.array([start, np.zeros(len(X))]), 6.0, steps)[0]


def _ball(X, steps):
    """How far a ball with quadratic drag has flown after 3 seconds, with Euler's method."""
    speed, angle, drag, wind, lift = X.T

    def slope(t, s):
        u, v = s[2] - wind, s[3]
        air = np.hypot(u, v)
        return np.array([s[2], v, -air * (drag * u + lift * v), -9.81 - air * (drag * v - lift * u)])

    start = np.array([0 * speed, 0 * speed, speed * np.cos(angle), speed * np.sin(angle)])
    return np.hypot(*_euler(slope, start, 3.0, steps)[:2])


def _aquifer(X, cells):
    """The flow through a square with a lognormal permeability: Darcy's law, by finite volumes."""
    x, y = np.meshgrid(*[np.pi * (np.arange(cells) + 0.5) / cells] * 2, indexing="ij")
    modes = [0.8 * np.cos(x), 0.8 * np.sin(2 * y), 0.6 * np.sin(x) * np.cos(y), 0.5 * np.sin(2 * x + y)]
    flows = []
    for k in np.exp(np.tensordot(X, modes, 1)):
        along, across, inflow = np.zeros((3, cells, cells))
        along[:-1], across[:, :-1] = 2 / (1 / k[1:] + 1 / k[:-1]), 2 / (1 / k[:, 1:] + 1 / k[:, :-1])
        diagonal = along + np.roll(along, 1, 0) + across + np.roll(across, 1, 1)
        diagonal[[0, -1]] += 2 * k[[0, -1]]
        inflow[0], bands = 2 * k[0], np.zeros((cells + 1, cells**2))
        bands[[0, 1, cells]] = diagonal.ravel(), -across.ravel(), -along.ravel()
        flows.append(2 * k[-1] @ linalg.solveh_banded(bands, inflow.ravel(), lower=True)[-cells:])
    return np.array(flows)


def _burgers(X, cells):
    """The energy of a viscous wave at time 0.5: Burgers' equation, by upwind finite volumes."""
    height, drift, viscosity = X.T[:, :, None]

    def slope(t, u):
        left, right = np.roll(u, 1, 1), np.roll(u, -1, 1)
        return cells * (left**2 - u**2) / 2 + viscosity * cells**2 * (left - 2 * u + right)

    start = drift + height * np.sin(2 * np.pi * (np.arange(cells) + 0.5) / cells)
    return _euler(slope, start, 0.5, 3 * cells).var(1)


def _put(X, steps):
    """An American put on a binomial tree, whose error swings with the strike's place among the leaves."""
    spot, volatility, rate = X.T[:, :, None]
    up, discount = np.exp(volatility / steps**0.5), np.exp(-rate / steps)
    chance = (1 / discount - 1 / up) / (up - 1 / up)
    value = np.zeros((len(X), steps + 2))
    for step in range(steps, -1, -1):
        held = discount * (chance * value[:, 1:] + (1 - chance) * value[:, :-1])
        value = np.maximum(held, 100 - spot * up ** np.arange(-step, step + 1, 2))
    return value[:, 0]


TUNING = (
    Solver("forrester", _forrester, [uniform(0, 1)], 0, 1, 40),
    Solver("reactor", _reactor, [lognormal(1.0, 0.4), lognormal(0.5, 0.5)], 20, 400, 20),
    Solver("prey", _prey, [uniform(0.8, 1.3), uniform(0.7, 1.3), uniform(1.5, 2.5)], 16, 320, 12),
    Solver("rod", _rod, [stats.norm()] * 4, 6, 120, 10),
    Solver("detail", _detail, [uniform(0, 1)] * 3, 0, 1, 14),
)
HELD_OUT = (
    Solver(
        "epidemic",
        _epidemic,
        [uniform(0.25, 0.55), uniform(3, 6), uniform(4, 8)],
        *(20, 400, 20),
        ladder=(20, 40, 100, 400),
    ),
    Solver("pendulum", _pendulum, [uniform(0.5, 2.0), uniform(0.05, 0.4), uniform(0.7, 1.6)], 20, 400, 16),
    Solver(
        "ball",
        _ball,
        [stats.norm(40, 4), uniform(0.4, 0.9), lognormal(0.01, 0.3), stats.norm(0, 4), uniform(0, 0.006)],
        *(10, 200, 7),
    ),
    Solver("aquifer", _aquifer, [stats.norm()] * 4, 6, 27, 8, power=2, ladder=(6, 12, 27)),
    Solver("burgers", _burgers, [uniform(0.2, 0.8), uniform(0.9, 1.4), uniform(0.005, 0.02)], 20, 90, 10, 2),
    Solver("put", _put, [uniform(80, 120), uniform(0.15, 0.45), uniform(0.01, 0.08)], 22, 100, 32, 2),
)
