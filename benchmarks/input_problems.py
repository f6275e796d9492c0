"""Integrands over posteriors, discrete inputs and copulas. None played a part in tuning."""

import numpy as np
import pymc as pm
import xarray as xr
from scipy import special, stats

from benchmarks.scores import OUTPUT


def _survival(rng):
    shape, scale = pm.LogNormal("shape", 0, 1), pm.LogNormal("scale", 2, 1)
    times = 9 * rng.weibull(1.6, 20)
    pm.Censored("y", pm.Weibull.dist(shape, scale), lower=None, upper=7, observed=times.clip(max=7))


def _dose_response(rng):
    dose = np.array([0.2, 0.6, 1.0, 1.4, 1.8])
    line = pm.Normal("alpha", 0, 5) + pm.Normal("beta", 0, 5) * dose
    pm.Binomial("y", 8, logit_p=line, observed=rng.binomial(8, special.expit(2.5 * dose - 2.2)))


def _enzyme(rng):
    s = np.geomspace(0.2, 6, 12)
    rate = pm.LogNormal("vmax", 1, 1) * s / (pm.LogNormal("km", 0, 1) + s)
    pm.Normal("y", rate, pm.HalfNormal("sigma", 1), observed=rng.normal(4 * s / (2 + s), 0.25))


def _growth(rng):
    t = np.arange(14.0)
    curve = pm.LogNormal("size", 4, 1) * pm.math.sigmoid(
        pm.LogNormal("rate", -1, 1) * (t - pm.Normal("middle", 10, 5))
    )
    observed = 80 * special.expit(0.45 * (t - 9)) * rng.lognormal(0, 0.15, len(t))
    pm.LogNormal("y", pm.math.log(curve), pm.HalfNormal("sigma", 0.5), observed=observed)


def _two_phases(rng):
    t = np.geomspace(0.1, 20, 14)
    level, rate = pm.LogNormal("level", [2, 1], 0.7, shape=2), pm.LogNormal("rate", [0.3, -2], 0.5, shape=2)
    curve = level[0] * pm.math.exp(-rate[0] * t) + level[1] * pm.math.exp(-rate[1] * t)
    observed = (8 * np.exp(-1.2 * t) + 3 * np.exp(-0.12 * t)) * rng.lognormal(0, 0.15, len(t))
    pm.LogNormal("y", pm.math.log(curve), pm.HalfNormal("sigma", 0.3), observed=observed)


def _sites(rng):
    mu, tau = pm.Normal("mu", 0, 1.5), pm.Gamma("tau", 3, 5)
    exposure = np.array([3.0, 6.0, 10.0, 4.0])
    rates = pm.math.exp(pm.Normal("site", mu, tau, shape=4))
    pm.Poisson("y", exposure * rates, observed=rng.poisson(exposure * [0.8, 1.9, 1.2, 2.6]))


def _epidemic_size(r0):
    return 1 + special.lambertw(-r0 * np.exp(-r0) * 0.99).real / r0


# For each model, three functions of its variables. The last of each has a kink.
POSTERIORS = {
    _survival: {
        "restricted mean": lambda shape, scale: (
            scale * special.gamma(1 + 1 / shape) * special.gammainc(1 / shape, (10 / scale) ** shape)
        ),
        "survival at 12": lambda shape, scale: np.exp(-((12 / scale) ** shape)),
        "warranty": lambda shape, scale: np.maximum(-np.expm1(-((4 / scale) ** shape)) - 0.2, 0),
    },
    _dose_response: {
        "risk at 1.2": lambda alpha, beta: special.expit(alpha + 1.2 * beta),
        "mean risk": lambda alpha, beta: (
            sum(special.expit(alpha + beta * d) for d in np.linspace(0, 3, 7)) / 7
        ),
        "off target": lambda alpha, beta: np.abs(special.expit(alpha + 0.7 * beta) - 0.5),
    },
    _enzyme: {
        "left at 2": lambda vmax, km, sigma: km * special.lambertw(8 / km * np.exp((8 - 2 * vmax) / km)).real,
        "chance above 3": lambda vmax, km, sigma: special.ndtr((vmax * 8 / (km + 8) - 3) / sigma),
        "capped flux": lambda vmax, km, sigma: np.minimum(vmax * 10 / (km + 10), 3.4) - sigma,
    },
    _growth: {
        "forecast": lambda size, rate, middle, sigma: (
            size * special.expit(rate * (16 - middle)) * np.exp(sigma**2 / 2)
        ),
        "burden": lambda size, rate, middle, sigma: (
            size / rate * (np.logaddexp(0, rate * (20 - middle)) - np.logaddexp(0, -rate * middle))
        ),
        "overflow": lambda size, rate, middle, sigma: np.maximum(
            size * special.expit(rate * (15 - middle)) - 70, 0
        ),
    },
    _two_phases: {
        "exposure": lambda level, rate, sigma: (level / rate * -np.expm1(-12 * rate)).sum(-1),
        "trough effect": lambda level, rate, sigma: (
            1 / (1 + (1.5 / (level / np.expm1(8 * rate)).sum(-1)) ** 2)
        ),
        "excess": lambda level, rate, sigma: np.maximum(
            (level * np.exp(-rate)).sum(-1) * (1 + sigma) - 5.5, 0
        ),
    },
    _sites: {
        "total load": lambda mu, tau, site: np.exp(site).sum(-1) + np.exp(mu + tau**2 / 2),
        "outbreak size": lambda mu, tau, site: _epidemic_size(
            0.7 + np.exp(site) @ [0.1, 0.2, 0.3, 0.1] + 0.1 * np.exp(mu)
        ),
        "worst site": lambda mu, tau, site: np.exp(site).max(-1),
    },
}


def posterior(model) -> xr.Dataset:
    """4,000 draws from NUTS, which are kept for the next call."""
    path = OUTPUT / f"posterior{model.__name__}.nc"
    if not path.exists():
        with pm.Model():
            model(np.random.default_rng(0))
            idata = pm.sample(1000, chains=4, cores=1, random_seed=0, progressbar=False)
        OUTPUT.mkdir(exist_ok=True)
        idata["posterior"].to_dataset().drop_attrs().to_netcdf(path)
    return xr.load_dataset(path)


_GRADES = np.array([1.0, 2.7, 0.4, 1.9, 3.3])

DISCRETE = {
    "claims": ({"n": stats.poisson(14)}, lambda n: special.gammaincc(n + 1, 18.0) * np.sqrt(n + 1)),
    "retries": ({"n": stats.geom(0.04)}, lambda n: np.log1p(n) + 5 * 0.9**n),
    "stock": ({"n": stats.nbinom(5, 0.1)}, lambda n: 3 * np.minimum(n, 50) - 0.02 * n**1.5),
    "parity": ({"n": stats.poisson(30)}, lambda n: n % 2 + n / 10),
    "queue": (
        {"c": stats.randint(2, 12), "n": stats.poisson(20)},
        lambda c, n: (n / (n + 8 * c)) ** np.sqrt(2 * c + 2),
    ),
    "votes": (
        {"a": stats.binom(40, 0.5), "b": stats.binom(25, 0.3)},
        lambda a, b: special.expit((a - 2.5 * b) / 4),
    ),
    "fatigue": ({"n": stats.poisson(9), "s": stats.lognorm(0.25)}, lambda n, s: -np.expm1(-0.05 * n * s**3)),
    "switch": (
        {"on": stats.bernoulli(0.15), "x": stats.norm(1, 0.4)},
        lambda on, x: np.where(on, np.exp(x), np.cos(2 * x)),
    ),
    "grades": (
        {"g": stats.randint(0, 5), "x": stats.uniform(0, 2)},
        lambda g, x: np.sin(_GRADES[g] * x) + _GRADES[g],
    ),
    "doses": (
        {"n": stats.binom(12, 0.8), "k": stats.gamma(9, scale=0.03), "v": stats.lognorm(0.2)},
        lambda n, k, v: np.expm1(-n * k) / np.expm1(-k) / v,
    ),
    "layers": (
        {"n": stats.randint(1, 7), "m": stats.poisson(2), "t": stats.beta(4, 3)},
        lambda n, m, t: t**n * (1 + m) ** 0.5 + 0.2 * m * t,
    ),
    "rare shock": ({"n": stats.poisson(0.2), "x": stats.norm()}, lambda n, x: np.hypot(1 + 3 * n, x)),
}

_LOAD, _STRENGTH = stats.gumbel_r(5, 0.8), stats.weibull_min(8, scale=10)

# The marginals, the correlation of the first two and of the last two, and f.
CORRELATED = {
    "margin": ({"s": _LOAD, "r": _STRENGTH}, [0.5], lambda s, r: special.expit(s - r + 2)),
    "ratio": ({"s": _LOAD, "r": _STRENGTH}, [-0.4], lambda s, r: (s / r) ** 1.5),
    "yield": ({"p": stats.beta(2, 5), "w": stats.gamma(3)}, [0.7], lambda p, w: np.sqrt(w) * np.exp(-p * w)),
    "square": ({"a": stats.uniform(), "b": stats.uniform()}, [0.8], lambda a, b: np.sin(3 * a + b) + a * b),
    "tight": ({"a": stats.lognorm(0.4), "b": stats.gamma(6)}, [0.97], lambda a, b: np.log1p(b / a) + 0.1 * a),
    "spread option": (
        {"a": stats.lognorm(0.3), "b": stats.lognorm(0.2)},
        [0.6],
        lambda a, b: np.maximum(a - b, 0),
    ),
    "heavy": ({"a": stats.t(5), "b": stats.expon()}, [-0.5], lambda a, b: np.arctan(a) * np.exp(-b) + b),
    "waves": (
        {"h": stats.weibull_min(1.6, scale=2), "t": stats.lognorm(0.15, scale=8)},
        [0.65],
        lambda h, t: h / np.hypot(1 - (6 / t) ** 2, 1.8 / t),
    ),
    "beam": (
        {"e": stats.lognorm(0.1), "w": stats.triang(0.4, 0.8, 0.5), "p": _LOAD},
        [0.4, -0.3],
        lambda e, w, p: p / (e * w**3) + p**2 / 50,
    ),
    "clearance": (
        {"k": stats.lognorm(0.35), "v": stats.gamma(16), "f": stats.beta(8, 3)},
        [0.6, 0.3],
        lambda k, v, f: f / v * np.exp(-8 * k / v),
    ),
    "storms": ({"n": stats.poisson(4), "x": stats.gamma(4)}, [0.5], lambda n, x: np.log1p(n * x)),
    "defect": ({"d": stats.bernoulli(0.25), "x": stats.lognorm(0.3)}, [0.6], lambda d, x: x ** (1 + d) + d),
}
