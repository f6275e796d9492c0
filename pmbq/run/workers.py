"""Run jobs, here or on an executor, and pass on each outcome as it comes, whatever else has happened."""

import sys
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import cloudpickle
import numpy as np

from pmbq.design.stopping import positive_integer
from pmbq.run.evaluation import Evaluator, Outcome
from pmbq.run.level_evaluation import LevelledEvaluator

_DEFAULT_JOBS = 4  # an executor does not say how many workers it has


@dataclass(frozen=True)
class _ByValue:
    """A call that is pickled with its code, since a new process cannot import what a notebook defines."""

    call: Callable[[], Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return cloudpickle.loads, (cloudpickle.dumps(self.call),)


class Workers:
    """The jobs of one call of `run`. `keep` gets each outcome, and whether to give up its failed nodes."""

    def __init__(
        self,
        evaluator: Evaluator | LevelledEvaluator,
        keep: Callable[[Outcome, bool], None],
        executor: Executor | None,
        batch_size: Any,
        asynchronous: bool,
        max_failures: Any,
    ) -> None:
        if executor is not None and not isinstance(executor, Executor):
            raise TypeError(
                f"executor is {executor!r}; give a concurrent.futures executor, such as "
                "ProcessPoolExecutor() or, from a Dask client, client.get_executor()."
            )
        if asynchronous and executor is None:
            raise ValueError(
                "asynchronous=True needs workers; give executor=, such as ProcessPoolExecutor()."
            )
        if isinstance(max_failures, bool) or not isinstance(max_failures, Integral) or max_failures < 0:
            raise ValueError(f"max_failures is {max_failures!r}; give a whole number of 0 or more.")
        self._size = None if batch_size is None else positive_integer("batch_size", batch_size)
        self._evaluator, self._keep, self._executor = evaluator, keep, executor
        self.asynchronous, self._max_failures = asynchronous, int(max_failures)
        self._on_dask = any(kind.__module__.startswith("distributed.") for kind in type(executor).__mro__)
        in_notebook = not hasattr(sys.modules["__main__"], "__file__")
        self._by_value = in_notebook and isinstance(executor, ProcessPoolExecutor)
        self._in_one_call = evaluator.vectorized and not asynchronous
        self._jobs: dict[Future[Any], np.ndarray] = {}
        self._errors: list[BaseException] = []
        self.given_up = 0  # failed nodes that count against `max_failures`

    @property
    def running(self) -> np.ndarray:
        """The nodes that have a job."""
        return np.vstack([np.empty((0, self._evaluator.columns)), *self._jobs.values()])

    def capacity(self, undesigned: int) -> int:
        """How many nodes to have in hand at once, when the initial design still lacks this many."""
        return self._size or max(_DEFAULT_JOBS if self._executor else 1, self._in_one_call * undesigned)

    def evaluate(self, nodes: np.ndarray, show: Callable[[], None]) -> None:
        """Start these nodes, and return once there is room for more: after all jobs, or after the first."""
        for job in self._evaluator.calls(nodes) if self._in_one_call else nodes[:, None]:
            call = self._evaluator.bind(job)
            if self._executor is not None:
                sent: Any = _ByValue(call) if self._by_value else call
                # Dask would take a second call with the same arguments for the first, and replay it.
                future = self._executor.submit(sent, **({"pure": False} if self._on_dask else {}))
                self._jobs[future] = job
            elif not self._errors:
                self._take(self._evaluator.outcome(job, call))
                show()
        while self._jobs:
            self._collect()
            show()
            if self.asynchronous:
                break
        if self._errors:
            self.finish()

    def finish(self) -> None:
        """Wait for every job, and then raise the first error."""
        while self._jobs:
            self._collect()
        if self._errors:
            raise self._errors[0]

    def withdraw(self) -> None:
        """Wait for nothing: cancel the jobs that have not begun, and keep each other value when it comes."""
        # Dask cancels even a job that is running, and does not say which are.
        begun = [future for future in self._jobs if self._on_dask or not future.cancel()]
        for future in begun:
            future.add_done_callback(partial(self._take_late, self._jobs[future]))

    def _collect(self) -> None:
        done, _ = wait(self._jobs, return_when=FIRST_COMPLETED)
        for future in [each for each in self._jobs if each in done]:
            self._take(self._evaluator.outcome_of(self._jobs[future], future))
            del self._jobs[future]

    def _take(self, outcome: Outcome) -> None:
        failures = self.given_up + len(outcome.failed)
        give_up = not outcome.fatal and failures <= self._max_failures
        if give_up:
            self.given_up = failures
        elif outcome.error is not None:
            if self._max_failures and not outcome.fatal:
                outcome.error.add_note(f"More than max_failures={self._max_failures} nodes have failed.")
            self._errors.append(outcome.error)
        try:
            self._keep(outcome, give_up)
        except OSError as error:  # a full disk must not cost the jobs that are still running
            self._errors.append(error)

    def _take_late(self, job: np.ndarray, future: Future[Any]) -> None:
        # A failure now may be the interruption's doing, so its node just stays pending.
        if len((outcome := self._evaluator.outcome_of(job, future)).found):
            self._keep(outcome, False)
