"""Each hyperparameter, declared once. The PyMC model, the sampler, ArviZ, files and reports follow this list.

Default priors are in standard units, so none depends on the units of x or f.
"""

from collections.abc import Callable, Container
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from pmbq.gp.draws import Arrays, Draws
from pmbq.gp.kernels import Brownian, Kernel
from pmbq.gp.levels import MOST_COARSE
from pmbq.gp.tracing import Tensor
from pmbq.gp.warps import CUT
from pmbq.model.members import BOTH_ENDS, ONE_END, Member
from pmbq.model.problem import Problem, typical_lengthscale


class Axes(NamedTuple):
    """What a hyperparameter's value may depend on, besides its variables."""

    normal: Tensor  # 1 on a normal axis, 0 on an interval
    low: Tensor  # this and the next: where the member's break on each axis may lie
    high: Tensor
    span: Tensor  # between those, or ten times the least gap between the nodes there if that is less


@dataclass(frozen=True)
class Variable:
    """A variable of the PyMC model, with its default prior."""

    name: str
    prior: partial[Tensor]
    by_axis: bool = False
    by_level: bool = False

    def shape(self, dim: Tensor) -> tuple[Tensor, ...]:
        return (dim,) * self.by_axis + (MOST_COARSE,) * self.by_level


@dataclass(frozen=True)
class Hyperparameter:
    name: str
    described: str  # for a paper, with a field for each variable's prior
    variables: tuple[Variable, ...]
    is_free: Callable[[Problem, Member], Any]  # where the user has not stated it; for all axes, or for each
    neutral: float  # its value where it is not free
    value: Callable[..., Tensor] = lambda axes, variable: variable
    stated: Callable[[Problem, Kernel], Any] = lambda problem, kernel: None  # by the user
    unit: Callable[[Problem, Kernel], Any] = lambda problem, kernel: 1.0  # of the user, per standard one
    origin: Callable[[Problem], float] = lambda problem: 0.0
    on_axes: bool = False  # has an entry for each axis, though it has no variable

    @property
    def by_level(self) -> bool:
        return any(each.by_level for each in self.variables)

    def shape(self, dim: int) -> tuple[int, ...]:
        return max((each.shape(dim) for each in self.variables), default=(dim,) * self.on_axes)


def _normal(name: str, mu: float = 0.0, sigma: float = 1.0, *, by_axis: bool = False) -> tuple[Variable]:
    return (Variable(name, partial(pm.Normal, mu=mu, sigma=sigma), by_axis),)


LONG_TAIL = "Here T(s × t) = 36 tanh((s t + (t / 1.75)⁹) / 36) lengthens the tails of a normal."


def _long_tailed(raw: Tensor, sd: float) -> Tensor:
    """Near a normal of this sd, but about 2% of draws on each side run out to what float64 can resolve."""
    return 36 * pt.tanh((sd * raw + (raw / 1.75) ** 9) / 36)


def _interacts(problem: Problem, member: Member) -> bool:
    # A Brownian sheet is pinned on its lower faces, unless the interaction frees it.
    kernel = problem.specification.kernels[member.kernel]
    sheet = isinstance(kernel, Brownian) and kernel.amplitude is None
    return (
        problem.specification.measure.dim > 1
        and (problem.specification.flexible or sheet)
        and not member.sloped
    )


def _amplitude_unit(problem: Problem, kernel: Kernel) -> float:
    volume = problem.specification.measure.unit.prod()
    return abs(problem.scale) / (np.sqrt(volume) if isinstance(kernel, Brownian) else 1.0)


def _stretch(name: str, end: str) -> Hyperparameter:
    """One over the width of a layer at an end. Its tail is heavy, so that it can reach a singular end."""
    return Hyperparameter(
        name,
        f"the log of the stretch at each interval's {end} end, T(1.4 × {{}}) − 0.5",
        _normal(f"{name}_raw", by_axis=True),
        is_free=lambda problem, member: (member.stretched == BOTH_ENDS) & (problem.observations.normal == 0),
        neutral=0.0,
        value=lambda axes, raw: pt.exp(-0.5 + _long_tailed(raw, 1.4)),
    )


def _broken(*kinds: str) -> Callable[[Problem, Member], np.ndarray]:
    def on_each_axis(problem: Problem, member: Member) -> np.ndarray:
        axes = [each.axis for each in member.breaks if each.kind in kinds]
        return np.isin(range(problem.specification.measure.dim), axes)

    return on_each_axis


def _of_cut(name: str) -> Hyperparameter:
    """A cut's member sets it: all of its surfaces part the nodes alike, so NUTS need not sample them."""
    return Hyperparameter(name, "", (), is_free=lambda problem, member: False, neutral=0.0, on_axes=True)


def _noise_varies(problem: Problem, member: Member) -> bool:
    # Under a warp the noise grows with the value instead. Among counts, runs of zeros would pass for the
    # quiet places, and so outweigh the rest: that put a share of 14% as low as 3%.
    varies = problem.has_breaks and not problem.has_noisy_counts and member.warp == "none"
    return varies and isinstance(problem.specification.noise, str)


HYPERPARAMETERS = (
    Hyperparameter(
        "lengthscale",
        "each lengthscale, 0.4√d (times 4 on a normal axis) × a shared {} × its own {}",
        (
            Variable("lengthscale_shared", partial(pm.LogNormal, mu=0.0, sigma=1.0)),
            Variable("lengthscale_by_axis", partial(pm.LogNormal, mu=0.0, sigma=1.0), by_axis=True),
        ),
        is_free=lambda problem, member: (
            not (member.sloped or isinstance(problem.specification.kernels[member.kernel], Brownian))
        ),
        neutral=1.0,
        value=lambda axes, shared, own: typical_lengthscale(axes.normal) * shared * own,
        stated=lambda problem, kernel: kernel.lengthscale,
        unit=lambda problem, kernel: problem.specification.measure.unit,
    ),
    Hyperparameter(
        "interaction",
        "twice the logit of the interaction, T(3 × {})",
        _normal("interaction_raw"),
        is_free=_interacts,
        neutral=1.0,
        value=lambda axes, raw: pt.sigmoid(_long_tailed(raw, 3.0) / 2),
    ),
    Hyperparameter(
        "nugget",
        "the nugget, {}",
        # Data only bound it from above. A wide prior leaves a like share near that bound, wherever it is.
        (Variable("nugget", partial(pm.LogNormal, mu=-10.5, sigma=4.5)),),
        is_free=lambda problem, member: problem.specification.flexible and not member.sloped,
        neutral=0.0,
    ),
    Hyperparameter(
        "amplitude",
        "the amplitude, {}",
        (Variable("amplitude_relative", partial(pm.LogNormal, mu=0.5, sigma=1.5)),),
        is_free=lambda problem, member: not problem.integrated,
        neutral=1.0,
        stated=lambda problem, kernel: kernel.amplitude,
        unit=_amplitude_unit,
    ),
    Hyperparameter(
        "noise",
        "the noise's sd, {}",
        # Flat near 0: a prior that is flat in the logarithm lets a rough kernel pass the noise off as signal.
        (Variable("noise_relative", partial(pm.HalfNormal, sigma=0.5)),),
        is_free=lambda problem, member: problem.specification.infers_noise,
        neutral=0.0,
        stated=lambda problem, kernel: problem.specification.noise_prior,
        unit=lambda problem, kernel: abs(problem.scale),
    ),
    Hyperparameter(
        "noise_slope",
        "the slope of the noise along each input, {}",
        _normal("noise_slope", by_axis=True),
        is_free=_noise_varies,
        neutral=0.0,
    ),
    Hyperparameter(
        "mean",
        "",
        (),  # unless stated, it is integrated out with the trend
        is_free=lambda problem, member: False,
        neutral=0.0,
        stated=lambda problem, kernel: problem.specification.mean,
        unit=lambda problem, kernel: problem.scale,
        origin=lambda problem: problem.shift,
    ),
    # The sd of a linear trend's slopes, over the amplitude. A plane's member sets it.
    Hyperparameter("slope", "", (), is_free=lambda problem, member: False, neutral=0.0),
    Hyperparameter(
        "curvature",
        "the log of the values' curvature, 1 + 8 tanh({} / 4)",
        _normal("curvature_raw"),
        is_free=lambda problem, member: member.warp == "curved",
        neutral=0.0,
        # Bounded, since beyond that the warp would spend the GP on values too small to matter.
        value=lambda axes, raw: pt.exp(1 + 8 * pt.tanh(raw / 4)),
    ),
    _stretch("stretch_low", "lower"),
    _stretch("stretch_high", "upper"),
    Hyperparameter(
        "lean",
        "the stretch at each interval's lower end or, if negative, at its upper end, sinh(1.8 × {}) / 2",
        _normal("lean_raw", by_axis=True),
        is_free=lambda problem, member: (member.stretched == ONE_END) & (problem.observations.normal == 0),
        neutral=0.0,
        value=lambda axes, raw: pt.sinh(1.8 * raw) / 2,
    ),
    Hyperparameter(
        "skew",
        "the exponential skew of each normal axis, {}",
        _normal("skew", sigma=0.25, by_axis=True),
        is_free=lambda problem, member: (member.stretched > 0) & (problem.observations.normal > 0),
        neutral=0.0,
    ),
    Hyperparameter(
        "break_place",
        "the probit of a break's place between its nodes, {}",
        _normal("break_place_raw", by_axis=True),
        is_free=_broken("jump", "kink", "fade"),
        neutral=0.0,
        value=lambda axes, raw: axes.low + (axes.high - axes.low) * pt.erfc(-raw / 2**0.5) / 2,
    ),
    Hyperparameter(
        "break_width",
        "the log of a kink's or a fade's width beyond a floor that the nodes around it set, T(2.2 × {}) − 5",
        _normal("break_width_raw", by_axis=True),
        is_free=_broken("kink", "fade"),
        neutral=1.0,
        # One far narrower than the gaps around it could sit on a node, and so explain any value there.
        value=lambda axes, raw: (1 + 3 * axes.normal) * pt.exp(-5 + _long_tailed(raw, 2.2)) + axes.span / 100,
    ),
    Hyperparameter(
        "break_focus",
        "the log of its strength, {}",
        _normal("break_focus_log", -2.0, 1.2, by_axis=True),
        is_free=_broken("kink"),
        neutral=0.0,
        value=lambda axes, log: pt.exp(log),
    ),
    Hyperparameter(
        "break_jump",
        "the log of a jump's size, {}",
        _normal("break_jump_log", 0.0, 1.5, by_axis=True),
        is_free=_broken("jump"),
        neutral=0.0,
        value=lambda axes, log: pt.exp(log),
    ),
    Hyperparameter(
        "break_fade",
        "the log of the power by which a fade falls, {}",
        _normal("break_fade_log", 0.5, 0.7, by_axis=True),
        is_free=_broken("fade"),
        neutral=0.0,
        value=lambda axes, log: pt.exp(log),
    ),
    *map(_of_cut, CUT),
)


def _infers_lengthscale(problem: Problem, member: Member) -> bool:
    kernel = problem.specification.kernels[member.kernel]
    return not (isinstance(kernel, Brownian) or isinstance(kernel.lengthscale, np.ndarray))


def _in_use(problem: Problem, member: Member) -> np.ndarray:
    return np.isin(range(MOST_COARSE), problem.specification.coarse_levels)


# Only a model with coarse levels has these. `gp/levels.py` has their formula.
OF_LEVELS = (
    Hyperparameter(
        "level_coupling",
        "each coarse level's factor on the finest, 1 + sinh(1.3 × {}) / 4",
        (Variable("level_coupling_raw", partial(pm.Normal, mu=0.0, sigma=1.0), by_level=True),),
        is_free=_in_use,
        neutral=1.0,
        value=lambda axes, raw: 1 + pt.sinh(1.3 * raw) / 4,  # near 1, but it can reach 0 and change sign
    ),
    Hyperparameter(
        "level_error",
        "the relative amplitude of its own process, {}",
        (Variable("level_error", partial(pm.LogNormal, mu=-2.5, sigma=2.0), by_level=True),),
        is_free=_in_use,
        neutral=0.0,
    ),
    Hyperparameter(
        "level_nugget",
        "its nugget, {}",
        (Variable("level_nugget", partial(pm.LogNormal, mu=-9.0, sigma=3.0), by_level=True),),
        is_free=lambda problem, member: problem.specification.flexible & _in_use(problem, member),
        neutral=0.0,
    ),
    # These two can only make that process simpler than the finest level's. A rougher one would be spent on
    # whatever the kernel misses among the many coarse nodes, in modes that NUTS cannot cross.
    Hyperparameter(
        "level_smoothing",
        "each lengthscale of that process, the finest level's × (1 + a shared {} × its own {})",
        (
            Variable("level_smoothing_shared", partial(pm.LogNormal, mu=-2.0, sigma=2.0)),
            Variable("level_smoothing_by_axis", partial(pm.LogNormal, mu=0.0, sigma=1.0), by_axis=True),
        ),
        is_free=_infers_lengthscale,
        neutral=1.0,
        value=lambda axes, shared, own: 1 + shared * own,
    ),
    Hyperparameter(
        "level_interaction",
        "the logit of its interaction over the finest level's, {}",
        _normal("level_interaction_raw", 2.5, 2.0),
        is_free=_interacts,
        neutral=1.0,
        value=lambda axes, raw: pt.sigmoid(raw),
    ),
)
# A solver's error is often rougher than f, and the few values at the finest level cannot show it. Their
# nugget stands for that part, so it is far likelier than without levels.
_FINEST_NUGGET = (Variable("nugget", partial(pm.LogNormal, mu=-6.5, sigma=2.5)),)
_WITH_LEVELS = (
    *(replace(each, variables=_FINEST_NUGGET) if each.name == "nugget" else each for each in HYPERPARAMETERS),
    *OF_LEVELS,
)


def hyperparameters_of(problem: Problem) -> tuple[Hyperparameter, ...]:
    return _WITH_LEVELS if problem.specification.coarse_levels else HYPERPARAMETERS


def named(names: Container[str]) -> tuple[Hyperparameter, ...]:
    listed = _WITH_LEVELS if OF_LEVELS[0].name in names else HYPERPARAMETERS
    return tuple(each for each in listed if each.name in names)


def complete(saved: Arrays) -> Draws:
    """Saved draws, with the neutral value for each hyperparameter that is newer than they are."""
    count, dim = saved["lengthscale"].shape
    listed = HYPERPARAMETERS + named(saved)  # in this order, which is part of a formula's structure
    neutral = {each.name: np.full((count, *each.shape(dim)), each.neutral) for each in listed}
    return Draws(neutral | {"kernel": saved["kernel"], "warp": np.zeros(count, int)} | saved)
