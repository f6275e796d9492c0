"""The loop: the one mutable object, and the steps that take it from one state to the next."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pmbq.design.history import Step
from pmbq.design.levels import Batch, fill_without_model
from pmbq.design.sequence import initial_size, space_filling
from pmbq.design.stopping import Stopping, positive_integer
from pmbq.gp.runtime import one_blas_thread
from pmbq.inputs.data import Data
from pmbq.results.diagnostics import warn, warn_about
from pmbq.results.origins import Origins
from pmbq.results.result import Result
from pmbq.run.checkpoint import RunFiles
from pmbq.run.evaluation import Outcome
from pmbq.run.progress import Progress
from pmbq.run.state import Purpose, State
from pmbq.run.workers import Workers

SPACE_FILLING = "space_filling"


class Loop:
    """What `Quadrature` does once it has read its arguments."""

    def _start(self, state: State, progressbar: bool, files: RunFiles | None = None) -> None:
        self._state, self.progressbar, self._files = state, progressbar, files or RunFiles()
        self._guided: tuple[Data, Any] | None = None
        # Held to change the state, since a job that outlives Ctrl-C reports from its executor's thread.
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes, _lock=threading.RLock())

    def _save(self, path: Path) -> None:
        with self._lock:
            self._state = self._files.write(path, self._state, self._state.check)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A block that changes the state, which the checkpoint then follows."""
        with self._lock:
            yield
            if (path := self._files.checkpoint) is not None:
                try:
                    self._save(path)
                except OSError as error:
                    error.add_note(
                        "Only the checkpoint is behind: the run itself has changed, and can `save`."
                    )
                    raise

    @contextmanager
    def _losing_nothing(self, workers: Workers) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            error.quadrature = self  # type: ignore[attr-defined]
            workers.withdraw()
            with suppress(OSError), self._changing():  # Ctrl-C may have cut a save short
                error.add_note(
                    f"The {len(self._state.data)} evaluations so far are kept in this exception's "
                    "`quadrature` (in a notebook, sys.last_value.quadrature). Call its `run` to go on, or "
                    "its `result`."
                )
            raise

    @property
    def _spent(self) -> float:
        return self._state.spent(self._state.data.nodes)

    def _loop(self, workers: Workers, stopping: Stopping, display: Progress) -> bool:
        """Return whether the tolerance ended it."""
        while self._spent < stopping.budget and not self._state.exhausted:
            with self._lock:
                # Coarse nodes come in batches, so that each does not need a fit of its own.
                amid_batch = self._state.levels and len(self._queue(workers, stopping)[0])
                met = not amid_batch and self._meets_tolerance(stopping, display)
                start, nodes = len(self._state.data), None if met else self._next(workers, stopping, display)
            display.update("evaluating", self._spent, *self._state.history[-1:])
            if nodes is not None and len(nodes) + len(workers.running):
                workers.evaluate(nodes, lambda: display.update("evaluating", self._spent))
                if not workers.asynchronous:
                    with self._lock:
                        self._state = self._state.in_order_of(nodes, start)
            elif len(workers.running):
                workers.finish()  # these values are paid for, and may yet show that the tolerance is not met
            elif met:
                return True
            else:
                break  # what is left buys nothing of use at any level
        workers.finish()
        with self._lock:
            self._align(stopping)
        return False

    def _align(self, stopping: Stopping) -> None:
        """Match the settings with f's outputs as soon as it has shown them, and tell the guide."""
        state = self._state
        state.check_outputs()
        stopping.align(state.data)
        memory = {name: each for name, each in state.memory.items() if name not in ("rtol", "atol")}
        self._state = replace(state, memory=memory | stopping.by_output)

    def _meets_tolerance(self, stopping: Stopping, display: Progress) -> bool:
        self._align(stopping)
        if not (stopping.has_tolerance and self._state.study.is_ready(self._state.data)):
            return False
        if self._state.posterior is None:
            self._guide()
        self._await_tests(0.0)
        history = self._state.history
        if not (history and stopping.is_narrow(history[-1]) and self._is_tested(stopping)):
            return False

        def full_fit() -> Step:
            step = self._confirm(display)
            if stopping.by_output:
                lagging = {"lagging": np.array(stopping.shortfall(step).argmax())}
                self._state = replace(self._state, memory=self._state.memory | lagging)
            return step

        return stopping.is_confirmed(history, full_fit)

    @one_blas_thread
    def _is_tested(self, stopping: Stopping) -> bool:
        """Whether nodes that the model did not choose bear the interval out. If not, more are asked for."""
        state = self._state
        if state.acquisition == SPACE_FILLING or not state.study.is_ready(state.data):
            return True
        tolerance = stopping.tolerance(state.history[-1]) / state.study.leverage(state.data)
        vouched = self._guide().vouches(state.memory, tolerance, state.rng(Purpose.ESTIMATE))
        self._await_tests(0.0 if vouched else tolerance)
        return vouched

    def _await_tests(self, tolerance: Any) -> None:
        self._state = replace(
            self._state, memory=self._state.memory | {"untested_tolerance": np.array(tolerance)}
        )

    def _next(self, workers: Workers, stopping: Stopping, display: Progress) -> np.ndarray:
        """A node for each free worker: the pending ones that have no job, and then new ones."""
        if self._state.levels is not None:
            return self._next_at_levels(workers, stopping, display)
        done, running = len(self._state.data), workers.running
        left = int(stopping.budget) - done
        count = max(
            min(workers.capacity(initial_size(self._state.specification.measure.dim) - done), left)
            - len(running),
            0,
        )
        if (new := count + len(running) - len(self._state.pending)) > 0 and self._state.room:
            display.update("choosing", done)
            # A run that may stop early has no known end to plan for.
            self._ask(new, None if stopping.has_tolerance else left - len(self._state.pending))
        return self._state.apart(self._state.pending, running)[:count]

    def _queue(self, workers: Workers, stopping: Stopping) -> tuple[np.ndarray, float]:
        """The pending nodes that have no job and that the budget pays for, and what it has left then."""
        state, running = self._state, workers.running
        assert state.levels is not None
        room = stopping.budget - self._spent - state.spent(running)
        queue = state.levels.within(state.apart(state.pending, running), room)
        return queue, room - state.spent(queue)

    def _next_at_levels(self, workers: Workers, stopping: Stopping, display: Progress) -> np.ndarray:
        (queue, room), busy = self._queue(workers, stopping), len(workers.running)
        if (new := workers.capacity(0) - busy - len(queue)) > 0:
            display.update("choosing", self._spent)
            queue = np.vstack([queue, self._ask_at_levels(new, room, plans=not stopping.has_tolerance)])
        return queue[: max(workers.capacity(len(queue)) - busy, 0)]

    @one_blas_thread
    def _ask_at_levels(self, count: int, room: float = math.inf, *, plans: bool = False) -> np.ndarray:
        """New pending nodes: `count` of them or, within a finite `room`, as many as suit."""
        state, measure = self._state, self._state.specification.measure
        assert state.levels is not None
        done, avoided = map(state.space.to_standard, (state.data.nodes, state.avoided))
        batch = Batch(
            measure, state.levels, done, avoided, count, room, plans, state.rng(Purpose.DESIGN), state.noisy
        )
        if not any(map(batch.affords, range(len(state.levels)))):
            return state.pending[:0]
        if state.study.is_ready(state.data) and state.acquisition != SPACE_FILLING:
            guide, state = self._guide(), self._state
            memory = guide.fill(batch, state.memory, state.rng(Purpose.SEARCH))
        else:
            memory = state.memory
            fill_without_model(batch)
        nodes, filling = state.space.to_physical(batch.waiting[len(avoided) :]), np.array(batch.filling, bool)
        for guided in (False, True):
            memory = Origins.noted(memory, nodes[filling != guided, :-1], guided=guided)
        self._state = replace(state, memory=memory, pending=np.vstack([state.pending, nodes]))
        return nodes

    def _keep(self, outcome: Outcome, give_up: bool) -> None:
        with self._changing():
            state = self._state.evaluated(outcome.found).failed_at(outcome.failed.tolist())
            self._state = state.without_pending(outcome.failed) if give_up else state

    @one_blas_thread
    def _ask(self, count: int, left: int | None = None) -> np.ndarray:
        """New pending nodes, of `left` that are still to come, if that is known."""
        measure, state = self._state.specification.measure, self._state
        if not (count := int(min(count, state.room))):
            raise ValueError(
                "Every value that the inputs can take has been told, asked for or given up, so no node is "
                "left. Tell any pending ones and call `result`. If f is noisy, noise= lets nodes repeat."
            )
        positive_integer(
            "The number of nodes, told and pending,", len(state.data) + len(state.pending) + count
        )
        if state.levels is not None:
            return self._ask_at_levels(count)
        if guided := state.study.is_ready(state.data) and state.acquisition != SPACE_FILLING:
            guide, state = self._guide(), self._state
            points, memory = guide.choose(state.memory, state.avoided, count, left, state.rng(Purpose.SEARCH))
        else:
            taken = measure.to_standard(state.taken)
            points = space_filling(measure, taken, count, state.rng(Purpose.DESIGN), noisy=state.noisy)
            memory = state.memory
        nodes = measure.to_physical(points)
        memory = Origins.noted(memory, nodes, guided=guided)
        self._state = replace(state, memory=memory, pending=np.vstack([state.pending, nodes]))
        return nodes

    @one_blas_thread
    def _confirm(self, display: Progress) -> Step:
        """Make sure of a full fit to the data as they are."""
        state = self._state
        if state.posterior is None:
            display.update("sampling", self._spent)
            posterior: Any = state.study.fit(state.data, state.memory, state.history, state.rng(Purpose.FIT))
            answer = state.answer or state.study.answer(posterior, state.rng(Purpose.ESTIMATE))
            state = replace(state, posterior=posterior, answer=answer)
        assert state.answer is not None
        self._state = state.noted(step := Step.of(len(state.data), state.answer))
        return step

    def _report(self, stopping: Stopping | None = None) -> Result:
        state, result = self._state, self._result()
        warn_about(result.diagnostics)
        unmet = state.stop_reason == "budget" and not (state.answer and state.answer.missing)
        if stopping is not None and stopping.has_tolerance and unmet:
            warn(stopping.complaint(state.history[-1]))
        return result

    def _result(self) -> Result:
        state = self._state
        assert state.answer is not None and state.posterior is not None
        parts: Any = state.answer, state.posterior, state.data, state.history, state.stop_reason
        measure, nodes = state.specification.measure, state.data.nodes
        origins = Origins.of(
            measure, nodes[:, :-1] if state.levels else nodes, state.memory, state.acquisition
        )
        if origins.given == len(state.data) and len(state.history) > 2:
            origins = origins._replace(given=0)  # a run from an earlier version, which kept no record
        return state.study.result(*parts, failures=len(state.failed), _origins=origins)

    @one_blas_thread
    def _guide(self) -> Any:
        """Bring the quick fit, and the history, up to date with the data."""
        state = self._state
        if self._guided is None or self._guided[0] is not state.data:
            guide = state.study.guide(state.data, state.memory, state.rng(Purpose.STEERING))
            if state.answer is None and (rough := guide.estimate(state.rng(Purpose.ESTIMATE))) is not None:
                state = state.noted(Step.of(len(state.data), rough))
            self._state, self._guided = (
                replace(state, memory=state.memory | guide.memory),
                (state.data, guide),
            )
        return self._guided[1]
