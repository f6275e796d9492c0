"""Call the user's function on nodes, and judge what comes back."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pmbq.inputs.data import Data
from pmbq.inputs.measure import Measure
from pmbq.inputs.outputs import TooManyOutputs
from pmbq.inputs.tables import LARGEST_VALUE, describe_node, present_node, present_nodes
from pmbq.run.returned import read_returned


class EvaluationError(RuntimeError, ValueError):
    """The function raised an exception, or returned other than finite numbers for its outputs.

    Attributes
    ----------
    node
        Where it failed, as the function receives it. The node stays pending.
    level : int or None
        The level that failed, in a run with levels.
    returned
        What the function returned there, if it did, so that you can mend it and `tell` it.
    quadrature : Quadrature
        The run, with every evaluation that finished. Its `run` goes on from there.
    """

    node: Any
    level: int | None = None
    returned: Any = None
    quadrature: Any


class Outcome(NamedTuple):
    """What one job came to."""

    found: Data  # the nodes that have values
    failed: np.ndarray  # the nodes where f failed
    error: BaseException | None = None
    fatal: bool = False  # the error lies with the workers, so other nodes would fare no better


@dataclass(frozen=True)
class Evaluator:
    function: Callable[..., Any]
    measure: Measure
    vectorized: bool
    earlier: Callable[[], Data]  # the evaluations so far, whose outputs a new one must have too
    log_likelihood: bool = False  # it may then be −inf, and has one output

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"f is {self.function!r}; give a function, or pass its values to pmbq.from_data.")
        try:
            signature = inspect.signature(
                self.function, follow_wrapped=False, annotation_format=Format.STRING
            )
        except TypeError, ValueError:  # compiled functions may have none
            return
        call = self.bind(np.zeros((1, self.measure.dim)))
        try:
            signature.bind(*call.args, **call.keywords)
        except TypeError as error:
            forms = {
                "scalar": "one number: write f(x)",
                "vector": "one array: write f(x), or name the axes with a dict to get keyword arguments",
                "named": f"keyword arguments: write f({', '.join(self.measure.arguments.shapes)})",
            }
            raise TypeError(
                f"f cannot be called ({error}). It receives {forms[self.measure.form]}."
            ) from None

    @property
    def columns(self) -> int:
        """Of an array of nodes."""
        return self.measure.dim

    def calls(self, nodes: np.ndarray) -> list[np.ndarray]:
        """The nodes, in as few calls as a vectorized f needs."""
        return [nodes]

    def bind(self, nodes: np.ndarray) -> partial[Any]:
        # A partial of the user's own function, so that a worker need not import pmbq.
        given: Any = (
            present_nodes(self.measure, nodes) if self.vectorized else present_node(self.measure, nodes[0])
        )
        if self.measure.form != "named":
            call = partial(self.function, given)
        else:
            call = partial(
                self.function, **(self.measure.arguments.variables(nodes) if self.vectorized else given)
            )
        return call

    def outcome(self, nodes: np.ndarray, call: Callable[[], Any]) -> Outcome:
        try:
            returned = call()
        except Exception as error:
            return self._raised(nodes, error)
        outcome = self._judged(nodes, returned)
        if isinstance(outcome.error, EvaluationError):
            outcome.error.returned = returned
        return outcome

    def _judged(self, nodes: np.ndarray, returned: Any) -> Outcome:
        earlier = self.earlier()
        try:
            numbers, outputs = read_returned(
                returned, len(nodes), vectorized=self.vectorized, several=not self.log_likelihood
            )
        except Exception as error:
            return self._raised(nodes, error)
        try:
            found = Data(nodes, numbers, np.zeros(numbers.shape), outputs=outputs).like(earlier)
        except ValueError as error:
            changed = f"changed its outputs. {str(error).removesuffix('.')}"
            return Outcome(Data.empty(nodes.shape[1]), nodes, self._failure(nodes, changed, None))
        numbers = found.values
        if self.log_likelihood:
            numbers[numbers < -LARGEST_VALUE] = -np.inf
        fine = (np.abs(numbers) <= LARGEST_VALUE) | (self.log_likelihood & np.isneginf(numbers))
        if (good := fine.reshape(len(nodes), -1).all(1)).all():
            return Outcome(found, nodes[:0])
        first = numbers[~fine][0]
        which = f" for output {found.outputs.labels[np.argwhere(~fine)[0, 1]]!r}" if found.outputs else ""
        why = ", which is too large to compute with and may mark a failure" if np.isfinite(first) else ""
        failure = self._failure(nodes[~good][:1], f"returned {first}{which}{why}", None)
        return Outcome(found.take(good), nodes[~good], failure)

    def outcome_of(self, nodes: np.ndarray, future: Future[Any]) -> Outcome:
        """The outcome of a finished job. Not raising its exception tells sys.exit there from one here."""
        error = CancelledError("its job was cancelled") if future.cancelled() else future.exception()
        if isinstance(error, KeyboardInterrupt):  # a terminal sends Ctrl-C to worker processes too
            return Outcome(Data.empty(nodes.shape[1]), nodes[:0], error, fatal=True)
        return self.outcome(nodes, future.result) if error is None else self._raised(nodes, error)

    def _raised(self, nodes: np.ndarray, error: BaseException) -> Outcome:
        failure = self._failure(nodes, f"failed ({type(error).__name__}: {error})", error)
        fatal = isinstance(error, BrokenExecutor | CancelledError | TooManyOutputs)
        return Outcome(Data.empty(nodes.shape[1]), nodes, failure, fatal)

    def _failure(self, nodes: np.ndarray, what: str, cause: BaseException | None) -> EvaluationError:
        where = describe_node(self.measure, nodes[0]) + (
            " and the rest of its batch" if len(nodes) > 1 else ""
        )
        error = EvaluationError(
            f"At {where}, f {what}. Mend f and run again, or `tell` the value there, or `abandon` the node."
            " With max_failures=, a run goes on past nodes that fail."
        )
        error.node, error.__cause__ = present_node(self.measure, nodes[0]), cause
        return error
