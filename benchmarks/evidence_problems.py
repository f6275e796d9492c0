"""Likelihoods and priors whose evidence is known: exactly, or by a million cheap evaluations."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pymc as pm
from scipy import integrate, optimize, special, stats
from scipy.stats import qmc


@dataclass(frozen=True)
class Problem:
    """`log_likelihood` takes parameters (..., d); `priors` has a frozen SciPy distribution for each.

    If there is a `model`, it builds the same problem in PyMC, and pmbq is given that.
    """

    name: str
    log_likelihood: Callable[[np.ndarray], np.ndarray]
    priors: list
    solve: Callable[[], float]
    model: Callable[[], pm.Model] | None = None

    @property
    def dim(self) -> int:
        return len(self.priors)

    @cached_property
    def truth(self) -> float:
        return float(self.solve())


def _log_prior(priors: list, x: np.ndarray) -> np.ndarray:
    return sum(prior.logpdf(x[..., axis]) for axis, prior in enumerate(priors))


def _cube(dim: int, power: int = 20) -> np.ndarray:
    return qmc.Sobol(dim, bits=52, rng=0).random_base2(power)


def _log_mean(logs: np.ndarray) -> float:
    return special.logsumexp(logs) - math.log(len(logs))


def _normal(x, mean, sd):
    """The log density. SciPy's own spends most of its time on checks."""
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd) - 0.5 * math.log(2 * math.pi)


def _by_climbing(name: str, log_likelihood: Callable, priors: list, model: Callable | None = None) -> Problem:
    """For normal priors. The truth is by importance sampling, around the modes that 64 climbs reach."""
    means, sds = np.array([(prior.mean(), prior.std()) for prior in priors]).T

    def log_joint(x):
        return log_likelihood(x) + _normal(x, means, sds).sum(-1)

    def solve():
        starts = means + sds * special.ndtri(_cube(len(priors), 6))
        with np.errstate(all="ignore"):
            tops = sorted(
                (optimize.minimize(lambda x: -log_joint(x), x) for x in starts), key=lambda t: t.fun
            )
        parts = []
        for top in tops:
            if top.fun < tops[0].fun + 14 and all(np.abs(top.x - each.loc).max() > 0.01 for each in parts):
                steps = 1e-4 * np.eye(len(priors))
                plus, minus = steps[:, None] + steps, steps[:, None] - steps
                bend = sum(log_joint(top.x + s * minus) - log_joint(top.x + s * plus) for s in (1, -1)) / 4e-8
                parts.append(stats.multivariate_t(top.x, 1.5 * np.linalg.inv(bend), 4))
        u = _cube(len(priors) + 1, 17)
        z = special.ndtri(u[:, 1:]) * np.sqrt(4 / stats.chi2.ppf(u[:, :1], 4))
        terms = []
        for part in parts:
            x = part.loc + z @ np.linalg.cholesky(part.shape).T
            with np.errstate(all="ignore"):
                logs = np.nan_to_num(log_joint(x), nan=-np.inf)
            terms.append(_log_mean(logs - special.logsumexp([each.logpdf(x) for each in parts], axis=0)))
        return special.logsumexp(terms)

    return Problem(name, log_likelihood, priors, solve, model)


def rosenbrock() -> Problem:
    def log_likelihood(x):
        return -((x[..., 0] ** 2 - x[..., 1]) ** 2) - (x[..., 0] - 1) ** 2 / 100

    def marginal(x):
        inner = math.sqrt(math.pi) * stats.norm.pdf(x * x, 0, math.sqrt(9.5))
        return inner * math.exp(-((x - 1) ** 2) / 100) * stats.norm.pdf(x, 0, 3)

    priors = [stats.norm(0, 3)] * 2
    return Problem(
        "rosenbrock-2", log_likelihood, priors, lambda: math.log(integrate.quad(marginal, -9, 9)[0])
    )


def oxygen_demand() -> Problem:
    """R's BOD data under a saturating exponential, with the noise integrated out."""
    t, y = np.array([1, 2, 3, 4, 5, 7]), np.array([8.3, 10.3, 19, 16, 15.6, 19.8])

    def log_likelihood(x):
        misfit = ((y + x[..., :1] * np.expm1(-x[..., 1:] * t)) ** 2).sum(-1)
        return math.log(8) - 3 * np.log(math.pi * misfit)

    priors = [stats.uniform(0, 60), stats.uniform(0, 6)]
    return Problem("bod-2", log_likelihood, priors, lambda: _log_mean(log_likelihood(_cube(2) * [60, 6])))


def regression(dim: int, seed: int = 0) -> Problem:
    """A conjugate linear regression on 350 points, with correlated covariates."""
    rng = np.random.default_rng([dim, seed])
    design = rng.standard_normal((350, dim)) + 0.7 * rng.standard_normal((350, 1))
    design[:, 0] = 1
    y = design @ rng.normal(0, 2, dim) + rng.standard_normal(350)

    def log_likelihood(x):
        return -0.5 * ((y - x @ design.T) ** 2).sum(-1) - 175 * math.log(2 * math.pi)

    def solve():
        return stats.multivariate_normal(cov=np.eye(350) + 9 * design @ design.T).logpdf(y)

    return Problem(f"regression-{dim}", log_likelihood, [stats.norm(0, 3)] * dim, solve)


def student(dim: int, freedom: float) -> Problem:
    """Heavy tails: the likelihood is a correlated Student t density."""
    centre, shape = np.linspace(-1, 1.5, dim), 0.09 * (0.5 * np.eye(dim) + 0.5)
    priors = [stats.norm(0, 3)] * dim

    def solve():
        u = _cube(dim + 1)
        radius = np.sqrt(freedom / stats.chi2.ppf(u[:, :1], freedom))
        return _log_mean(
            _log_prior(priors, centre + radius * special.ndtri(u[:, 1:]) @ np.linalg.cholesky(shape).T)
        )

    return Problem(f"student-{dim}", stats.multivariate_t(centre, shape, freedom).logpdf, priors, solve)


def two_modes(centres: list, sds: tuple[float, float], share: float) -> Problem:
    dim, weights = len(centres[0]), np.log([share, 1 - share])

    def mixture(x, extra=0.0):
        parts = [
            weight + stats.norm.logpdf(x, centre, math.hypot(sd, extra)).sum(-1)
            for weight, centre, sd in zip(weights, centres, sds, strict=True)
        ]
        return np.logaddexp(*parts)

    return Problem(f"two-modes-{dim}", mixture, [stats.norm(0, 2)] * dim, lambda: mixture(np.zeros(dim), 2.0))


def waiting_times() -> Problem:
    """Skewed: the rate of three exponential waiting times, under a wide gamma prior."""
    count, total, shape, rate = 3, 4.2, 1.2, 0.1

    def solve():
        normalisers = special.gammaln(shape + count) - special.gammaln(shape)
        return normalisers + shape * math.log(rate) - (shape + count) * math.log(rate + total)

    priors = [stats.gamma(shape, scale=1 / rate)]
    return Problem("waiting-1", lambda x: count * np.log(x[..., 0]) - total * x[..., 0], priors, solve)


def cauchy() -> Problem:
    """Heavy-tailed and skewed: the location and scale of six Cauchy draws."""
    y = np.array([-1.9, 0.4, 0.9, 1.3, 2.2, 7.5])
    priors = [stats.norm(0, 10), stats.halfnorm(0, 5)]

    def log_likelihood(x):
        return stats.cauchy.logpdf(y, x[..., :1], x[..., 1:]).sum(-1)

    def solve():
        columns = [prior.ppf(u) for prior, u in zip(priors, _cube(2).T, strict=True)]
        return _log_mean(log_likelihood(np.column_stack(columns)))

    return Problem("cauchy-2", log_likelihood, priors, solve)


def banana(dim: int) -> Problem:
    """Curved: the second parameter follows the square of the first, and the rest follow the second."""
    priors, sds = [stats.norm(0, 3)] * dim, np.array([0.8] + [0.4] * (dim - 1))

    def log_likelihood(x):
        means = np.concatenate([0 * x[..., :1] + 0.5, 0.7 * x[..., :1] ** 2 - 1, 0.5 * x[..., 1:-1]], -1)
        return stats.norm.logpdf(x, means, sds).sum(-1)

    def solve():
        x = special.ndtri(_cube(dim)) * sds
        x[:, 0] += 0.5
        x[:, 1] += 0.7 * x[:, 0] ** 2 - 1
        for axis in range(2, dim):
            x[:, axis] += 0.5 * x[:, axis - 1]
        return _log_mean(_log_prior(priors, x))

    return Problem(f"banana-{dim}", log_likelihood, priors, solve)


def logistic(dim: int) -> Problem:
    """Skewed: a logistic regression on 10 points a parameter."""
    rng = np.random.default_rng(dim)
    design = rng.standard_normal((10 * dim, dim))
    signs = np.where(rng.random(len(design)) < special.expit(design @ rng.normal(0, 1, dim)), 1, -1)
    priors = [stats.norm(0, 2.5)] * dim

    def log_likelihood(x):
        return special.log_expit(signs * (x @ design.T)).sum(-1)

    def solve():
        mode = optimize.minimize(lambda x: -log_likelihood(x) - _log_prior(priors, x), np.zeros(dim)).x
        p = special.expit(design @ mode)
        shape = 1.5 * np.linalg.inv((design.T * p * (1 - p)) @ design + np.eye(dim) / 6.25)
        u = _cube(dim + 1, 19)
        z = special.ndtri(u[:, 1:]) * np.sqrt(6 / stats.chi2.ppf(u[:, :1], 6))
        x = mode + z @ np.linalg.cholesky(shape).T
        return _log_mean(
            log_likelihood(x) + _log_prior(priors, x) - stats.multivariate_t(mode, shape, 6).logpdf(x)
        )

    return Problem(f"logistic-{dim}", log_likelihood, priors, solve)


def gumbel(dim: int) -> Problem:
    """Skewed: the likelihood is a density of linearly mixed Gumbel variables."""
    mixing = 0.3 * (np.eye(dim) + 0.4 * np.random.default_rng(dim).standard_normal((dim, dim)))
    priors, unmixing = [stats.norm(0, 2)] * dim, np.linalg.inv(mixing)

    def log_likelihood(x):
        z = np.maximum((x - 0.5) @ unmixing.T, -500)
        return -(z + np.exp(-z)).sum(-1) + np.linalg.slogdet(unmixing)[1]

    def solve():
        return _log_mean(_log_prior(priors, 0.5 - np.log(-np.log(_cube(dim))) @ mixing.T))

    return Problem(f"gumbel-{dim}", log_likelihood, priors, solve)


def islands(dim: int, shares: list[float], width: float, seed: int) -> Problem:
    """Separate normal modes of unlike shapes, at places drawn from the prior: no symmetry leads to them."""
    rng = np.random.default_rng([dim, seed])
    centres = rng.normal(0, 1.6, (len(shares), dim))
    roots = width * (np.eye(dim) + 0.5 / dim**0.5 * rng.standard_normal((len(shares), dim, dim)))

    def mixture(extra):
        parts = [
            stats.multivariate_normal(c, r @ r.T + extra * np.eye(dim))
            for c, r in zip(centres, roots, strict=True)
        ]
        return lambda x: np.logaddexp.reduce(
            [math.log(w) + p.logpdf(x) for w, p in zip(shares, parts, strict=True)]
        )

    name = f"{len(shares)}-islands-{dim}"
    return Problem(name, mixture(0.0), [stats.norm(0, 2)] * dim, lambda: mixture(4.0)(np.zeros(dim)))


def square(centre: float = 0.0) -> Problem:
    """Only a² is measured. Off centre, the prior makes the two modes unequal."""
    name = "square-1" if centre == 0 else "uneven-square-1"
    return _by_climbing(name, lambda x: _normal(x[..., 0] ** 2, 4, 0.1), [stats.norm(centre, 3)])


def mixture(means: list[float], count: int, *, ordered: bool = False) -> Problem:
    """Unit normals with unknown means and a flat Dirichlet weight: a mode for each order of the labels."""
    k, rng = len(means), np.random.default_rng(count)
    y = rng.normal(rng.choice(means, count))

    def log_likelihood(x):
        # The weights come from standard normals, by breaking a stick.
        log_left, parts = 0.0, []
        for index in range(k):
            kept = special.log_ndtr(-x[..., k + index, None]) / (k - 1 - index) if index < k - 1 else -np.inf
            parts.append(log_left + np.log(-np.expm1(kept)) + _normal(y, x[..., index, None], 1.0))
            log_left = log_left + kept
        return np.logaddexp.reduce(parts).sum(-1)

    def model():
        order = {"transform": pm.distributions.transforms.ordered, "initval": np.arange(k)} if ordered else {}
        with pm.Model() as built:
            w, mu = pm.Dirichlet("w", np.ones(k)), pm.Normal("mu", 0, 3, shape=k, **order)
            pm.NormalMixture("y", w, mu, 1.0, observed=y)
        return built

    name = f"{'ordered-' * ordered}mixture-{2 * k - 1}"
    return _by_climbing(name, log_likelihood, [stats.norm(0, 3)] * k + [stats.norm()] * (k - 1), model)


def two_decays(name: str, truth: list[float], noise: float) -> Problem:
    """A sum of two exponentials, with log amplitudes and log rates. The terms can swap."""
    t = np.geomspace(0.05, 12, 24)

    def curve(x):
        return sum(np.exp(x[..., i, None] - np.exp(x[..., 2 + i, None]) * t) for i in range(2))

    y = np.random.default_rng(4).normal(curve(np.array(truth)), noise)
    priors = [stats.norm(0, 0.7)] * 2 + [stats.norm(0, 1.2)] * 2
    return _by_climbing(name, lambda x: _normal(y, curve(x), noise).sum(-1), priors)


def sensor() -> Problem:
    """A place in the plane, from its distances to three beacons that are nearly in line."""
    beacons = np.array([[-2.0, 0.4], [0.3, 0.93], [2.0, 1.2]])

    def distances(x):
        return np.linalg.norm(x[..., None, :] - beacons, axis=-1)

    y = distances(np.array([0.9, -0.8])) + np.array([0.05, -0.04, 0.02])
    return _by_climbing("sensor-2", lambda x: _normal(y, distances(x), 0.1).sum(-1), [stats.norm(0, 2)] * 2)


def flip_flop() -> Problem:
    """A drug's log rates of absorption and elimination, and its log volume. Either rate may be the faster."""
    t = np.array([0.25, 0.5, 1, 2, 3, 5, 8, 12])

    def log_level(x):
        absorption, elimination = np.exp(x[..., :1]), np.exp(x[..., 1:2])
        slower, gap = np.minimum(absorption, elimination), np.abs(absorption - elimination)
        return x[..., :1] - x[..., 2:] - slower * t + np.log(t * special.exprel(-gap * t))

    y = np.random.default_rng(7).normal(log_level(np.array([0.3, -1.2, 0.6])), 0.12)
    priors = [stats.norm(-0.2, 1.2), stats.norm(-0.7, 1), stats.norm(0, 1)]
    return _by_climbing("flip-flop-3", lambda x: _normal(y, log_level(x), 0.12).sum(-1), priors)


def two_lines() -> Problem:
    """One line with Student t errors, through points that lie on two."""
    t = np.linspace(-2, 2, 16)
    y = np.random.default_rng(5).normal(np.where(np.arange(16) % 2, 0.8 + 0.9 * t, -0.6 - 0.5 * t), 0.2)

    def log_likelihood(x):
        return stats.t.logpdf(y, 2, x[..., :1] + x[..., 1:] * t, 0.2).sum(-1)

    def solve():
        return _log_mean(log_likelihood(1.5 * special.ndtri(_cube(2))))

    return Problem("two-lines-2", log_likelihood, [stats.norm(0, 1.5)] * 2, solve)


def loadings() -> Problem:
    """One factor behind three measurements: the loadings can all change sign together."""
    rng = np.random.default_rng(3)
    y = rng.standard_normal((40, 1)) * [1.2, -0.8, 0.6] + 0.6 * rng.standard_normal((40, 3))
    scatter = y.T @ y

    def log_likelihood(x):
        size = 0.36 + (x**2).sum(-1)
        misfit = (np.trace(scatter) - ((x @ scatter) * x).sum(-1) / size) / 0.36
        return -0.5 * (misfit + 40 * (np.log(size * 0.36**2) + 3 * math.log(2 * math.pi)))

    return _by_climbing("loadings-3", log_likelihood, [stats.norm(0, 1.5)] * 3)


def wave() -> Problem:
    """The amplitude and frequency of a sine. Both can change sign, under a prior that is off centre."""
    t = np.linspace(0, 3, 15)
    y = np.random.default_rng(1).normal(1.1 * np.sin(1.3 * t), 0.3)

    def log_likelihood(x):
        return _normal(y, x[..., :1] * np.sin(x[..., 1:] * t), 0.3).sum(-1)

    return _by_climbing("wave-2", log_likelihood, [stats.norm(0, 1.5), stats.norm(0.4, 1.2)])


def schools(name: str, y: np.ndarray, sd: np.ndarray, *, centred: bool = False) -> Problem:
    """Group means with known errors. The parameters are μ, log τ and each group's standard score."""

    def log_likelihood(x):
        return _normal(y, x[..., :1] + np.exp(x[..., 1:2]) * x[..., 2:], sd).sum(-1)

    def marginal(tau):
        covariance = 25 + np.diag(sd**2 + tau**2)
        return stats.multivariate_normal(cov=covariance).pdf(y) * stats.halfcauchy.pdf(tau, scale=5)

    def model():
        with pm.Model() as built:
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
            if centred:
                theta = pm.Normal("theta", mu, tau, shape=len(y))
            else:
                theta = mu + tau * pm.Normal("eta", shape=len(y))
            pm.Normal("y", theta, sd, observed=y)
        return built

    def solve():
        return math.log(integrate.quad(marginal, 0, 500, epsabs=0, points=[1, 5, 20])[0])

    priors = [stats.norm(0, 5), stats.hypsecant(math.log(5))] + [stats.norm()] * len(y)
    return Problem(f"{name}-{len(y) + 2}", log_likelihood, priors, solve, model)


def groups(count: int, spread: float, error: float, *, centred: bool = False) -> Problem:
    rng = np.random.default_rng(count)
    sd = error * rng.uniform(0.7, 1.4, count)
    return schools(
        "centred" if centred else "groups", rng.normal(3, np.hypot(spread, sd)), sd, centred=centred
    )


def counts(count: int) -> Problem:
    """Poisson counts whose log rates share a normal. The PyMC model is centred."""
    rng = np.random.default_rng(count)
    y = rng.poisson(np.exp(rng.normal(2.5, 0.8, count)))

    def log_likelihood(x):
        rates = x[..., :1] + np.exp(x[..., 1:2]) * x[..., 2:]
        return (y * rates - np.exp(np.minimum(rates, 300)) - special.gammaln(y + 1)).sum(-1)

    def model():
        with pm.Model() as built:
            rates = pm.Normal("rate", pm.Normal("mu", 2, 1), pm.LogNormal("tau", -0.5, 0.5), shape=count)
            pm.Poisson("y", pm.math.exp(rates), observed=y)
        return built

    def solve():
        rate, mu, log_tau = np.linspace(-4, 7, 1101), np.linspace(-2, 7, 181), np.linspace(-3, 2, 101)
        given = stats.norm.pdf(rate, mu[:, None, None], np.exp(log_tau)[:, None])
        each = 0.01 * given @ stats.poisson.pmf(y, np.exp(rate)[:, None])
        return math.log(
            0.05**2 * stats.norm.pdf(mu, 2, 1) @ each.prod(-1) @ stats.norm.pdf(log_tau, -0.5, 0.5)
        )

    priors = [stats.norm(2, 1), stats.norm(-0.5, 0.5)] + [stats.norm()] * count
    return Problem(f"counts-{count + 2}", log_likelihood, priors, solve, model)


def unknown_noise(dim: int) -> Problem:
    """A funnel: a regression on few points, whose coefficients are as uncertain as the noise is large."""
    rng = np.random.default_rng(dim)
    design = rng.standard_normal((2 * dim + 2, dim - 1))
    y = rng.normal(design @ rng.standard_normal(dim - 1), 0.8)
    priors = [stats.norm(0, 2)] * (dim - 1) + [stats.halfnorm(0, 2)]

    def marginal(sd):
        covariance = 4 * design @ design.T + sd**2 * np.eye(len(y))
        return stats.multivariate_normal(cov=covariance).pdf(y) * priors[-1].pdf(sd)

    def log_likelihood(x):
        return _normal(y, x[..., :-1] @ design.T, x[..., -1:]).sum(-1)

    def solve():
        return math.log(integrate.quad(marginal, 0.05, 8, epsabs=0, points=[0.5, 1, 2])[0])

    return Problem(f"unknown-noise-{dim}", log_likelihood, priors, solve)


_EIGHT = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
SUITES = {
    "tuning": [
        rosenbrock(),
        oxygen_demand(),
        student(3, 4),
        gumbel(4),
        regression(6),
        two_modes([[-1.2, -0.5], [1.4, 1.0]], (0.5, 0.4), 0.6),
        square(),
        square(1.0),
        mixture([-2, 2], 60),
        mixture([-2, 2], 60, ordered=True),
        islands(2, [0.6, 0.4], 0.15, 0),
        islands(3, [0.5, 0.3, 0.2], 0.25, 0),
        islands(4, [0.35, 0.65], 0.3, 1),
        two_decays("two-decays-4", [0.5, 0.0, 0.9, -1.4], 0.06),
        two_decays("fast-and-slow-4", [0.1, 0.6, 1.3, -0.8], 0.05),
        sensor(),
        wave(),
        unknown_noise(5),
        logistic(7),
        groups(5, 3, 10),
        groups(4, 3, 8, centred=True),
        counts(5),
    ],
    "one-mode": [waiting_times(), regression(2), cauchy(), banana(4), logistic(5)],
    "several-modes": [
        two_modes([[-1.0, 0.8, 0.0], [1.0, -0.4, 0.9]], (0.45, 0.6), 0.4),
        two_lines(),
        loadings(),
        flip_flop(),
        islands(5, [0.55, 0.45], 0.35, 11),
        mixture([-3.5, 0, 4], 90),
    ],
    "many-parameters": [
        banana(8),
        unknown_noise(8),
        logistic(9),
        schools("eight-schools", *_EIGHT),
        counts(10),
        groups(13, 6, 3, centred=True),
    ],
}
