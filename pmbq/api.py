"""The jobs that take one call."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Any

import pymc as pm

from pmbq.evidence.result import EvidenceResult
from pmbq.inputs.cover import covering
from pmbq.inputs.levels import Levels, read_functions, read_level
from pmbq.inputs.measures import as_measure
from pmbq.model.specification import split_noise
from pmbq.results.result import Result
from pmbq.run.checkpoint import RunFiles, read_path
from pmbq.run.evidence import Evidence
from pmbq.run.quadrature import Quadrature
from pmbq.targets.question import Question


def integrate(
    f: Callable[..., Any] | Sequence[Callable[..., Any]],
    measure: Any,
    budget: float | None = None,
    *,
    cost: Any = None,
    rtol: Any = None,
    atol: Any = None,
    X: Any = None,
    y: Any = None,
    level: Any = None,
    kernel: Any = None,
    mean: Any = None,
    noise: Any = None,
    warp: str | None = None,
    target: Question | None = None,
    acquisition: str | None = None,
    batch_size: int | None = None,
    executor: Executor | None = None,
    asynchronous: bool = False,
    max_failures: int = 0,
    vectorized: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Result:
    """Integrate `f` over `measure`, choosing each node to narrow the integral, or the `target`, most.

    `f` may list the levels of a solver, from the coarsest to the finest, each with its `cost`.
    `X` and `y` are earlier evaluations to start from, at their `level` if so; they count towards the budget.
    The other parameters are those of `Quadrature` and `Quadrature.run`.

    Examples
    --------
    >>> result = pmbq.integrate(lambda x: math.exp(-x * x), (-3, 3), budget=20)
    >>> result.mean, result.interval(0.95)
    """
    if (X is None) != (y is None):
        raise ValueError("Earlier evaluations need both X and y.")
    if X is None and level is not None:
        raise ValueError("level says which level each of X and y is from; give those too, or leave it out.")
    read_functions(f, None if cost is None else Levels.read(cost))
    quadrature = Quadrature(
        measure,
        kernel=kernel,
        mean=mean,
        noise=noise,
        warp=warp,
        target=target,
        cost=cost,
        acquisition=acquisition,
        random_seed=random_seed,
        progressbar=progressbar,
    )
    if X is not None:
        quadrature.tell(X, y, level=level)
    return quadrature.run(
        f,
        budget,
        rtol=rtol,
        atol=atol,
        batch_size=batch_size,
        executor=executor,
        asynchronous=asynchronous,
        max_failures=max_failures,
        vectorized=vectorized,
        checkpoint=checkpoint,
    )


def from_data(
    X: Any,
    y: Any,
    measure: Any,
    *,
    level: Any = None,
    cost: Any = None,
    kernel: Any = None,
    mean: Any = None,
    noise: Any = None,
    warp: str | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> Result:
    """The integral over `measure` of the function that took the values `y` at the nodes `X`.

    `noise` may also be one sd per value. If `X` is a DataFrame, `y` and `noise` may name its columns.
    Several outputs are a table with a column for each, or a list of column names.
    `level` numbers the solver's level behind each value, from 0 for the coarsest, or names such a column. The
    result is that of the highest, or of the last that `cost` lists.
    Nodes outside an interval, or beyond where a distribution is cut off, count too. The other parameters are
    those of `Quadrature`.
    """
    (model, sds), measure = split_noise(noise), as_measure(measure)
    inputs = X
    if level is not None:
        inputs, numbers = read_level(X, level)
        cost = Levels.among(numbers) if cost is None else cost
    quadrature = Quadrature(
        cover := covering(measure, inputs, y, sds),
        kernel=kernel,
        mean=mean,
        noise=model,
        cost=cost,
        warp=warp,
        random_seed=random_seed,
        progressbar=progressbar,
    )
    quadrature.tell(X, y, sds, level=level)
    return quadrature.result() if cover is measure or measure.draws else quadrature.result().under(measure)


def evidence(
    log_likelihood: Callable[..., Any] | pm.Model,
    priors: Any = None,
    budget: int | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    X: Any = None,
    y: Any = None,
    noise: float | None = None,
    batch_size: int | None = None,
    executor: Executor | None = None,
    asynchronous: bool = False,
    max_failures: int = 0,
    vectorized: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    random_seed: Any = None,
    progressbar: bool = True,
) -> EvidenceResult:
    """The distribution of log Z, the log of a model's marginal likelihood, from few evaluations.

    Parameters that are not listed here are those of `integrate`.

    Parameters
    ----------
    log_likelihood : callable or pm.Model
        A function takes a float, an array (d,) or keyword arguments, as `priors` says, and may return
        −inf. A PyMC model holds its own priors, and its free variables must be continuous.
    priors : distribution, list or dict of them, or multivariate normal
        As a measure, except that a pair (a, b) is a uniform distribution.
    budget : int, optional
        The most evaluations in all, the search for the posterior included. The default is 40 + 20d.
    rtol, atol : float, optional
        As in `integrate`, on log Z. So `atol` is in nats, and is about the relative error of Z.

    Examples
    --------
    >>> result = pmbq.evidence(lambda x: -50 * (x - 1) ** 2, stats.norm(0, 3), budget=30)
    >>> result.mean, result.interval(0.95), result.sample_posterior()
    """
    of_model = isinstance(log_likelihood, pm.Model)
    if of_model and priors is not None:
        raise TypeError("A PyMC model holds its own priors; write pmbq.evidence(model, budget=...).")
    if not of_model and (priors is None or isinstance(priors, pm.Model)):
        raise TypeError("Give a log-likelihood and its priors, or a PyMC model alone.")
    if (X is None) != (y is None):
        raise ValueError("Earlier evaluations need both X and y.")
    run = Evidence(
        log_likelihood if of_model else priors, noise=noise, random_seed=random_seed, progressbar=progressbar
    )
    if X is not None:
        run.tell(X, y)
    return run.run(
        None if of_model else log_likelihood,
        budget,
        rtol=rtol,
        atol=atol,
        batch_size=batch_size,
        executor=executor,
        asynchronous=asynchronous,
        max_failures=max_failures,
        vectorized=vectorized,
        checkpoint=checkpoint,
    )


def load(path: str | os.PathLike[str], *, progressbar: bool = True) -> Quadrature:
    """Read a run that `save` or `checkpoint=` wrote. The file holds only data, never code."""
    files = RunFiles()
    state = files.read(read_path("path", path))
    run = object.__new__(Evidence if state.study.kind == "evidence" else Quadrature)
    run._start(state, progressbar, files)
    return run
