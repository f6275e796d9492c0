"""The ratio of two evidences."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from pmbq.evidence.result import EvidenceResult
from pmbq.results.estimate import Estimate
from pmbq.targets.target import Answer

_PAIRS = 8000  # of draws from the two runs: about the number of components in the result
_LARGEST_LOG = 709  # whose exponential float64 holds


def _exp(log: float) -> float:
    return math.exp(log) if log < _LARGEST_LOG else math.inf


@dataclass(frozen=True, eq=False, repr=False)
class BayesFactor(Estimate):
    """The distribution of log(Z₁ / Z₂). Like an evidence, its mean, sd and interval are logarithms."""

    @property
    def quantity(self) -> str:
        return "Log Bayes factor"

    @property
    def ratio(self) -> float:
        """The median of the Bayes factor itself."""
        return _exp(float(self.quantile(0.5)))

    def ratio_interval(self, prob: float = 0.95) -> tuple[float, float]:
        """The equal-tailed interval of the Bayes factor itself."""
        lower, upper = self.interval(prob)
        return _exp(lower), _exp(upper)

    def model_probability(self, prior: float = 0.5) -> float:
        """The first model's posterior probability, at the mean, if it had this prior one."""
        if not 0 < prior < 1:
            raise ValueError(f"prior is {prior!r}; give a probability between 0 and 1.")
        return float(special.expit(self.mean + special.logit(prior)))

    def _rows(self) -> dict[str, str]:
        lower, upper = self.interval()
        rows = super()._rows()
        if max(-lower, upper) < _LARGEST_LOG:
            rows["Bayes factor"] = "{:.4g}, in [{:.4g}, {:.4g}]".format(self.ratio, *self.ratio_interval())
        rows["favours"] = "the first model" if lower > 0 else "the second model" if upper < 0 else "neither"
        return rows


def require_evidence(name: str, result: object) -> None:
    if not isinstance(result, EvidenceResult):
        raise TypeError(f"The {name} argument is a {type(result).__name__}; give a result of pmbq.evidence.")
    if not result.found:
        raise ValueError(f"The {name} model's evidence is unknown. {result.diagnostics.warnings[0]}")


def bayes_factor(a: EvidenceResult, b: EvidenceResult) -> BayesFactor:
    """How much more probable the data are under model `a` than under `b`, from two `evidence` results.

    Both log-likelihoods must be of the same data, with their constants. The runs' errors are taken
    as independent.
    """
    require_evidence("first", a)
    require_evidence("second", b)
    first, second = a._answer, b._answer
    # Each draw is used equally often, so that the mean is the difference of the means.
    count = math.lcm(len(first.means), len(second.means))
    count *= max(1, _PAIRS // count)
    left = np.arange(count) % len(first.means)
    right = np.random.default_rng(0).permutation(count) % len(second.means)
    means, sds = first.means[left] - second.means[right], np.hypot(first.sds[left], second.sds[right])
    return BayesFactor(Answer(means, sds))
