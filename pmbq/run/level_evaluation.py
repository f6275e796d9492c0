"""Call each level's function on the nodes at that level."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pmbq.inputs.data import Data
from pmbq.inputs.levels import at_level, levels_of
from pmbq.run.evaluation import EvaluationError, Evaluator, Outcome
from pmbq.run.levels import ONE_OUTPUT


@dataclass(frozen=True)
class LevelledEvaluator:
    """As `Evaluator`, for nodes with the column of levels. The nodes of one job share their level."""

    each: tuple[Evaluator, ...]

    @property
    def vectorized(self) -> bool:
        return self.each[0].vectorized

    @property
    def columns(self) -> int:
        return self.each[0].columns + 1

    def calls(self, nodes: np.ndarray) -> list[np.ndarray]:
        return [nodes[levels_of(nodes) == level] for level in np.unique(levels_of(nodes))]

    def bind(self, nodes: np.ndarray) -> partial[Any]:
        return self.each[levels_of(nodes)[0]].bind(nodes[:, :-1])

    def outcome(self, nodes: np.ndarray, call: Callable[[], Any]) -> Outcome:
        return _marked(self.each[levels_of(nodes)[0]].outcome(nodes[:, :-1], call), nodes)

    def outcome_of(self, nodes: np.ndarray, future: Future[Any]) -> Outcome:
        return _marked(self.each[levels_of(nodes)[0]].outcome_of(nodes[:, :-1], future), nodes)


def _marked(outcome: Outcome, nodes: np.ndarray) -> Outcome:
    level, found, error = int(levels_of(nodes)[0]), outcome.found, outcome.error
    if found.outputs is not None:
        return Outcome(Data.empty(nodes.shape[1]), nodes[:0], ValueError(ONE_OUTPUT), fatal=True)
    if isinstance(error, EvaluationError):
        error.level, error.args = level, (f"Level {level}: {error}",)
    found = replace(found, nodes=at_level(found.nodes, level))
    return outcome._replace(found=found, failed=at_level(outcome.failed, level))
