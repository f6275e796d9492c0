"""Fully Bayesian quadrature: the integral of a costly function, with a credible interval."""

from importlib.metadata import version

from pmbq.front.calls import from_data, integrate
from pmbq.front.evaluation import EvaluationError
from pmbq.front.evidence import Evidence, evidence
from pmbq.front.loading import load
from pmbq.front.plots import plot_acquisition, plot_history, plot_integral, plot_integrand
from pmbq.front.quadrature import Quadrature
from pmbq.inference.checking.diagnostics import QuadratureWarning
from pmbq.inference.evidence.bayes_factor import BayesFactor, bayes_factor
from pmbq.inference.evidence.result import EvidenceResult
from pmbq.inference.result import Result
from pmbq.maths.kernels import Brownian, ExpQuad, Kernel, Matern12, Matern32, Matern52
from pmbq.model.integral import integral

__version__ = version("pmbq")
__all__ = [
    "BayesFactor",
    "Brownian",
    "EvaluationError",
    "Evidence",
    "EvidenceResult",
    "ExpQuad",
    "Kernel",
    "Matern12",
    "Matern32",
    "Matern52",
    "Quadrature",
    "QuadratureWarning",
    "Result",
    "bayes_factor",
    "evidence",
    "from_data",
    "integral",
    "integrate",
    "load",
    "plot_acquisition",
    "plot_history",
    "plot_integral",
    "plot_integrand",
]
