"""The public face of the loop: ask for nodes, tell their values, and get the result."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm

from pmbq.design.acquisitions import read_acquisition
from pmbq.design.stopping import Stopping, positive_integer
from pmbq.fit.posterior import Posterior
from pmbq.gp.runtime import generator
from pmbq.inputs.data import Data
from pmbq.inputs.levels import levels_of, read_functions, read_level, with_level
from pmbq.inputs.measure import Measure
from pmbq.inputs.population import Population
from pmbq.inputs.tables import present_node, present_nodes, read_nodes
from pmbq.model.prior_draws import draw_integrands
from pmbq.model.pymc_model import build_models
from pmbq.model.specification import Specification
from pmbq.results.result import Result
from pmbq.run.checkpoint import read_path
from pmbq.run.evaluation import Evaluator
from pmbq.run.level_evaluation import LevelledEvaluator
from pmbq.run.levels import LevelledStudy, read_levels, require_a_finest_value
from pmbq.run.loop import SPACE_FILLING, Loop
from pmbq.run.outputs import read_noise_by_output
from pmbq.run.progress import progress
from pmbq.run.state import State
from pmbq.run.workers import Workers
from pmbq.targets.question import Question
from pmbq.targets.questions import read_question


class Quadrature(Loop):
    """A quadrature that you drive step by step, or let run.

    Parameters
    ----------
    measure : pair, distribution, list or dict of those, multivariate normal, Correlated or Samples
        What to integrate over. A pair (a, b) gives the integral over [a, b], and a SciPy or PyMC
        distribution the expectation under it. A dict names the axes, and a number in it is a constant.
    kernel : Kernel or list of Kernel, optional
        A list is averaged over by posterior probability. The default averages over ExpQuad and
        the three Matérns, and also infers their interaction, a nugget, a warp of each input, and any break.
    mean : number or PyMC prior, optional
        The GP's constant mean. By default it has a flat prior and is integrated out.
    noise : number, PyMC prior or "infer", optional
        The standard deviation of the noise in a value. By default there is none. A dict gives
        some of several outputs a number or "infer" each.
    warp : str, optional
        The GP is on "log" f, on "sqrt" f (WSABI), or with "none" on f itself. By default the warp is
        inferred, unless you name a kernel. A stated amplitude, mean or prior on the noise is in its units.
    target : Variance, Quantile, Probability or Sobol, optional
        The question that the nodes, the tolerance and the result serve, in place of the integral. If it has
        several entries, the tolerance holds for each, and `rtol` is relative to the largest.
    cost : list of numbers, optional
        For a solver with 2 to 4 levels, such as meshes: the cost of an evaluation at each, from the coarsest,
        level 0, to the finest. The result is that of the finest, and budgets are in units of cost.
    acquisition : str, optional
        "ivr", "squared_correlation", "mutual_information", "uncertainty" or "space_filling". The default is
        "ivr", or "uncertainty" with `warp="sqrt"`.
    random_seed : int or numpy.random.Generator, optional
    progressbar : bool
    """

    def __init__(
        self,
        measure: Any,
        *,
        kernel: Any = None,
        mean: Any = None,
        noise: Any = None,
        warp: str | None = None,
        target: Question | None = None,
        cost: Any = None,
        acquisition: str | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
    ) -> None:
        seed = int(generator(random_seed).integers(2**63))
        by_output = read_noise_by_output(noise) if isinstance(noise, Mapping) else None
        specification = Specification.read(measure, kernel, mean, None if by_output else noise, warp)
        usual = "uncertainty" if warp == "sqrt" and target is None and cost is None else "ivr"
        acquisition = read_acquisition(usual if acquisition is None else acquisition, SPACE_FILLING)
        levels = None if cost is None else read_levels(cost, acquisition, by_output)
        data = Data.empty(specification.measure.dim + (levels is not None))
        if target is not None:  # refused now, and not once evaluations are spent
            read_question("target", target).labels(Population.of(specification.measure))
        state = State(
            specification, acquisition, seed, data, data.nodes, question=target, noise_by_output=by_output
        )
        self._start(replace(state, levels=levels), progressbar)

    def __repr__(self) -> str:
        counts = f"{len(self._state.data)} evaluated, {len(self._state.pending)} pending"
        return f"{type(self).__name__}({self.measure!r}, {counts})"

    @property
    def measure(self) -> Measure:
        """What is integrated over."""
        return self._state.specification.measure

    @property
    def X(self) -> np.ndarray | pd.DataFrame:
        """A copy of the nodes that have values."""
        return present_nodes(self.measure, self._without_level(self._state.data.nodes))

    @property
    def level(self) -> np.ndarray | None:
        """The level of each of those nodes, in a run with levels."""
        return levels_of(self._state.data.nodes) if self._state.levels else None

    @property
    def y(self) -> Any:
        """A copy of the values, with a column for each output if there are several."""
        return self._state.data.shown_values

    @property
    def pending(self) -> np.ndarray | pd.DataFrame:
        """A copy of the nodes that were asked for, and neither told nor abandoned."""
        return present_nodes(self.measure, self._without_level(self._state.pending))

    @property
    def pending_level(self) -> np.ndarray | None:
        """The level of each pending node, in a run with levels."""
        return levels_of(self._state.pending) if self._state.levels else None

    def _without_level(self, nodes: np.ndarray) -> np.ndarray:
        return nodes[:, :-1] if self._state.levels else nodes

    def _refuse_stray(self, level: Any) -> None:
        if level is not None and self._state.levels is None:
            raise ValueError("level is given, and this run has no levels; start it with cost=, one for each.")

    @property
    def models(self) -> dict[str, pm.Model]:
        """The PyMC model of the data so far, under each kernel."""
        state = self._state
        fit = state.posterior if isinstance(state.posterior, Posterior) else None
        problem = fit.problem if fit and state.levels else state.study.problem(state.data, state.memory)
        return build_models(problem, fit.weights if fit else {}, integral=state.study.kind == "integral")

    def sample_prior(self, X: Any, draws: int = 10, *, random_seed: Any = None) -> np.ndarray:
        """Draws of f at the points `X` from the prior, as (draws, points); no evaluation is used.

        The default mean and amplitude take their size from the data, so here they are 0 and 1.
        """
        rng = generator(self._state.seed if random_seed is None else random_seed)
        return draw_integrands(*self._state.study.prior_at(read_nodes(self.measure, X)), draws, rng)

    def ask(self, k: int | None = None) -> Any:
        """Choose the next node, or the next `k`; they are pending until told or abandoned.

        `ask()` gives one node as f receives it: a float, an array (d,) or a dict.
        `ask(k)` gives an array (k,), an array (k, d) or a DataFrame, with fewer rows if nodes run out.
        With levels, each gives a pair: that, and the level or an array of them.
        """
        count = 1 if k is None else positive_integer("k", k)
        with self._changing(), progress(self.progressbar, live=False):
            self._await_tests(0.0)
            nodes = self._ask(count)
        plain = self._without_level(nodes)
        X = present_node(self.measure, plain[0]) if k is None else present_nodes(self.measure, plain)
        if self._state.levels is None:
            return X
        return X, int(levels_of(nodes)[0]) if k is None else levels_of(nodes)

    def tell(self, X: Any, y: Any, noise: Any = None, *, level: Any = None) -> None:
        """Add values of f at any nodes, asked for or not, in any order.

        `noise` is their known sd, one for all or one each. `y` and `noise` may name columns of `X`.
        For several outputs, `y` is what f returns at one node, a list of those, a table with a column for
        each, or a list of column names. `noise` may then be such a table, or a dict by output.
        With levels, `level` is one for all, one each, or the name of a column.
        """
        self._refuse_stray(level)
        with self._changing():
            study = self._state.study
            new = (
                study.read(X, y, noise, level)
                if isinstance(study, LevelledStudy)
                else study.read(X, y, noise)
            )
            state = self._state.told(new)
            self._state.check(state.data)
            self._state = state

    def abandon(self, X: Any = None, *, level: Any = None) -> None:
        """Give up these pending nodes, or all of them. New nodes keep away from those where f failed.

        With levels, `X` comes with its `level`, as in `tell`.
        """
        self._refuse_stray(level)
        with self._changing():
            if X is None:
                nodes = self._state.pending
                nodes = nodes if level is None else nodes[np.isin(levels_of(nodes), read_level(X, level)[1])]
            elif self._state.levels is None:
                nodes = read_nodes(self.measure, X)
            else:
                X, level = read_level(X, level, len(self._state.levels))
                nodes = with_level(read_nodes(self.measure, X), level)
            state = self._state.without_pending(nodes)
            if (found := len(self._state.pending) - len(state.pending)) < len(nodes):
                raise ValueError(
                    f"Only {found} of these {len(nodes)} nodes are pending; choose among `pending`."
                )
            self._state = state

    def result(self) -> Result:
        """The distribution of the integral, or of the target, from a full NUTS run on all of the data."""
        with self._lock:
            with progress(self.progressbar and self._state.posterior is None) as display:
                self._confirm(display)
            return self._report()

    def run(
        self,
        f: Callable[..., Any] | Sequence[Callable[..., Any]],
        budget: float | None = None,
        *,
        rtol: Any = None,
        atol: Any = None,
        batch_size: int | None = None,
        executor: Executor | None = None,
        asynchronous: bool = False,
        max_failures: int = 0,
        vectorized: bool = False,
        checkpoint: str | os.PathLike[str] | Literal[False] | None = None,
    ) -> Result:
        """Evaluate `f`, at the pending nodes first, until the budget is spent or the tolerance met.

        Parameters
        ----------
        f : callable
            Takes a float, an array (d,) or keyword arguments, as the measure says. Returns a number or, for
            several outputs, a dict, a Series or a 1-D array. With levels, a list with one for each.
        budget : number, optional
            The most evaluations in all, earlier ones included. The default is 10 + 10d. With levels it is
            the most cost, and by default that of so many evaluations at the finest.
        rtol, atol : float, optional
            Stop once the 95% interval's half-width is at most max(atol, rtol·|mean|), for each output. A dict
            gives outputs their own, and one that neither dict names need meet none.
        batch_size : int, optional
            How many nodes to choose and evaluate at a time: 1 by default, or 4 with an executor.
            A vectorized `f` by default gets the whole initial design at once.
        executor : concurrent.futures.Executor, optional
            Evaluates the nodes of a batch side by side.
        asynchronous : bool
            Keep `batch_size` jobs running: each that ends is followed at once by a new one. The nodes then
            depend on the jobs' timing, so a seed no longer reproduces them.
        max_failures : int
            Give up as many as this of the nodes where `f` fails, earlier ones included, and go on. They do
            not count towards the budget.
        vectorized : bool
            Pass `f` all of a batch's nodes at once.
        checkpoint : path, optional
            Save there after each evaluation, and resume from there if the file exists. The run keeps it for
            later calls, `ask`, `tell` and `abandon` too, until it is given another or False.

        Raises
        ------
        EvaluationError
            If `f` fails too often. This exception and any other, Ctrl-C too, carries the run as `quadrature`.
        """
        levels, allows_minus_inf = self._state.levels, self._state.study.allows_minus_inf
        each = tuple(
            Evaluator(one, self.measure, vectorized, lambda: self._state.data, allows_minus_inf)
            for one in read_functions(f, levels)
        )
        stopping = Stopping.read(budget, rtol, atol, self.measure.dim, levels)
        evaluator = LevelledEvaluator(each) if levels else each[0]
        workers = Workers(evaluator, self._keep, executor, batch_size, asynchronous, max_failures)
        if checkpoint is False:
            self._files.checkpoint = None
        path = (
            self._files.checkpoint
            if checkpoint is None or checkpoint is False
            else read_path("checkpoint", checkpoint)
        )
        with nullcontext() if path is None else self._files.locked(path), self._losing_nothing(workers):
            if path is not None:
                with self._lock:
                    self._state = self._files.resume(path, self._state, self._state.check)
            if levels is not None:
                require_a_finest_value(levels, self._state.data, stopping.budget)
            workers.given_up = len(self._state.abandoned)
            with progress(self.progressbar, stopping.budget) as display:
                stopped_early = self._loop(workers, stopping, display)
            with self._lock:
                with self._changing(), progress(self.progressbar, stopping.budget) as display:
                    met = stopping.is_met(self._confirm(display)) and (
                        stopped_early or self._is_tested(stopping)
                    )
                    reason = "exhausted" if self._state.exhausted else "tolerance" if met else "budget"
                    self._state = replace(self._state, stop_reason=reason)
                return self._report(stopping)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run to one netCDF file, whole or not at all; `pmbq.load` reads it.

        What another copy of this run has added to the file is taken in first. A file with evaluations of
        some other run is kept under a new name.
        """
        self._save(read_path("path", path))
