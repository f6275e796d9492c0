"""Fully Bayesian quadrature: the integral of a costly function, with a credible interval."""

from importlib.metadata import version

from pmbq.api import evidence, from_data, integrate, load
from pmbq.evidence.bayes_factor import BayesFactor, bayes_factor
from pmbq.evidence.comparison import compare, plot_compare
from pmbq.evidence.result import EvidenceResult
from pmbq.gp.kernels import Brownian, ExpQuad, Kernel, Matern12, Matern32, Matern52
from pmbq.inputs.correlated import Correlated
from pmbq.inputs.samples import Samples
from pmbq.model.integral import integral
from pmbq.results.diagnostics import QuadratureWarning
from pmbq.results.estimate import Estimate
from pmbq.results.plots import (
    plot_acquisition,
    plot_cdf,
    plot_cumulative,
    plot_history,
    plot_integral,
    plot_integrand,
    plot_sobol,
)
from pmbq.results.result import Result
from pmbq.run.evaluation import EvaluationError
from pmbq.run.evidence import Evidence
from pmbq.run.quadrature import Quadrature
from pmbq.targets.levels import Probability, Quantile
from pmbq.targets.spread import Sobol, Variance

__version__ = version("pmbq")
__all__ = [
    "BayesFactor",
    "Brownian",
    "Correlated",
    "Estimate",
    "EvaluationError",
    "Evidence",
    "EvidenceResult",
    "ExpQuad",
    "Kernel",
    "Matern12",
    "Matern32",
    "Matern52",
    "Probability",
    "Quadrature",
    "QuadratureWarning",
    "Quantile",
    "Result",
    "Samples",
    "Sobol",
    "Variance",
    "bayes_factor",
    "compare",
    "evidence",
    "from_data",
    "integral",
    "integrate",
    "load",
    "plot_acquisition",
    "plot_cdf",
    "plot_compare",
    "plot_cumulative",
    "plot_history",
    "plot_integral",
    "plot_integrand",
    "plot_sobol",
]
