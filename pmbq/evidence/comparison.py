"""Several models' evidences side by side: a table, and a forest plot of it."""

from collections.abc import Hashable, Mapping
from numbers import Real

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy import special

from pmbq.evidence.bayes_factor import bayes_factor, require_evidence
from pmbq.evidence.result import EvidenceResult
from pmbq.results.plots.canvas import literal, panels

_DRAWS = 40_000  # of each evidence, for the probabilities: their intervals' ends are then good to about 1%
_LABELS = {"log_bayes_factor": "log Bayes factor against the first", "probability": "posterior probability"}


def compare(
    results: Mapping[Hashable, EvidenceResult],
    *,
    prior: Mapping[Hashable, float] | None = None,
    prob: float = 0.95,
) -> pd.DataFrame:
    """Rank models of the same data by their evidence, in a table with a row each, the most probable first.

    The columns are `log_evidence`, `log_bayes_factor` against the first row, and `probability`, each followed
    by the ends of its interval, as `probability_lower` and `probability_upper`. The intervals are those of
    the quadrature: they shrink with more evaluations, and not with more data.

    Parameters
    ----------
    results : dict
        A result of `evidence` for each model's name. The log-likelihoods must keep their constants.
    prior : dict, optional
        Each model's prior probability, or any positive weight. By default they are equal.
    prob : float
        The probability of each equal-tailed interval.

    Examples
    --------
    >>> table = pmbq.compare({"pooled": pooled, "partial": partial})
    >>> pmbq.plot_compare(table)
    """
    if not isinstance(results, Mapping):
        raise TypeError(f'Cannot compare a {type(results).__name__}; give a dict, as {{"a": a, "b": b}}.')
    if len(results) < 2:
        raise ValueError(f"There is {'one model' if results else 'no model'} to compare; give two or more.")
    for name, result in results.items():
        require_evidence(repr(name), result)
    log_prior = _log_prior(results, prior)
    names = sorted(results, key=lambda name: -results[name].mean - log_prior[name])
    ranked, rng = [results[name] for name in names], np.random.default_rng(0)
    factors = [bayes_factor(each, ranked[0]) for each in ranked[1:]]
    figures = {
        "log_evidence": np.array([(each.mean, *each.interval(prob)) for each in ranked]),
        "log_bayes_factor": np.array([(0, 0, 0), *((each.mean, *each.interval(prob)) for each in factors)]),
    }
    drawn = [results[name].draws(_DRAWS, random_seed=rng) + log_prior[name] for name in names]
    ends = np.quantile(special.softmax(drawn, axis=0), [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    figures["probability"] = np.c_[
        special.softmax([results[each].mean + log_prior[each] for each in names]), ends.T
    ]
    columns = {
        name + end: column
        for name, each in figures.items()
        for end, column in zip(("", "_lower", "_upper"), each.T, strict=True)
    }
    return pd.DataFrame(columns, pd.Index(names, name="model", tupleize_cols=False))


def _log_prior(results: Mapping[Hashable, EvidenceResult], prior: Mapping[Hashable, float] | None) -> dict:
    weights = dict.fromkeys(results, 1.0) if prior is None else prior
    is_complete = isinstance(weights, Mapping) and weights.keys() == results.keys()
    if not (
        is_complete and all(isinstance(each, Real) and 0 < float(each) < np.inf for each in weights.values())
    ):
        raise ValueError(
            f"prior is {prior!r}; give a dict with a positive number for each of {list(results)}."
        )
    return {name: np.log(each) for name, each in weights.items()}


def plot_compare(
    table: pd.DataFrame | Mapping[Hashable, EvidenceResult], *, ax: Axes | list[Axes] | None = None
) -> np.ndarray:
    """Draw each model's log Bayes factor and posterior probability with their intervals, in two panels.

    `table` is from `compare`, or the dict to give it.
    """
    table = table if isinstance(table, pd.DataFrame) else compare(table)
    if missing := [
        name + end for name in _LABELS for end in ("", "_lower", "_upper") if name + end not in table
    ]:
        raise ValueError(f"The table has no column {missing[0]!r}; give one from pmbq.compare.")
    axes, rows = panels(ax, len(_LABELS), sharey=True), np.arange(len(table))
    for each, (name, label) in zip(axes, _LABELS.items(), strict=True):
        (dots,) = each.plot(table[name], rows, "o", markersize=5, clip_on=False)
        each.hlines(rows, table[f"{name}_lower"], table[f"{name}_upper"], color=dots.get_color(), linewidth=2)
        each.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
        each.grid(axis="y", alpha=0.3)
    axes[0].axvline(0, color="0.6", linewidth=1, zorder=0)
    axes[0].set_yticks(rows, [literal(each, 24) for each in table.index])
    axes[1].set_xlim(0, 1)
    if ax is None:
        axes[0].figure.set_figheight(1.0 + 0.45 * len(rows))  # type: ignore[union-attr]
    return np.array(axes)
