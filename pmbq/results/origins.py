"""How the nodes were chosen."""

from typing import NamedTuple

import numpy as np

from pmbq.gp.draws import Arrays
from pmbq.inputs.matching import matching_rows
from pmbq.inputs.measure import Measure

_AIMS = {
    "ivr": "to reduce the posterior variance of the run's answer most",
    "squared_correlation": "to be most correlated with the run's answer",
    "mutual_information": "to carry the most information on the run's answer",
    "uncertainty": "where the function, times the inputs' density, was least certain",
}
_KEYS = ("filling_nodes", "guided_nodes")  # in a run's memory


class Origins(NamedTuple):
    """How many nodes came from each source."""

    given: int
    filling: int
    guided: int
    probes: int
    acquisition: str

    @staticmethod
    def noted(memory: Arrays, nodes: np.ndarray, *, guided: bool) -> Arrays:
        """A run's memory, with these nodes that it asked for."""
        key = _KEYS[guided]
        return memory | {key: np.vstack([memory.get(key, nodes[:0]), nodes])}

    @staticmethod
    def with_originals(measure: Measure, nodes: np.ndarray, memory: Arrays) -> np.ndarray:
        """These nodes, and each that was asked for and came back among them with fewer digits."""
        asked = np.vstack([memory.get(key, nodes[:0]) for key in _KEYS])
        both = set(map(tuple, asked.tolist())) & set(map(tuple, nodes.tolist()))
        lost, changed = (each[[tuple(row) not in both for row in each.tolist()]] for each in (asked, nodes))
        return np.vstack([nodes, lost[matching_rows(measure, lost, changed)]])

    @classmethod
    def of(cls, measure: Measure, nodes: np.ndarray, memory: Arrays, acquisition: str) -> Origins:
        """Nodes that were asked for count only once they have values."""
        filling, guided = (memory.get(key, nodes[:0]) for key in _KEYS)
        kinds = "probe_nodes", "coarse_probe_nodes", "pair_probe_nodes"  # the last two with levels
        probes = np.vstack([memory.get(key, nodes[:0]) for key in kinds])
        counts = [
            len(matching_rows(measure, nodes, each))
            for each in (filling, guided, measure.to_physical(probes))
        ]
        tests = min(counts[1:])
        return cls(max(len(nodes) - sum(counts[:2]), 0), counts[0], counts[1] - tests, tests, acquisition)

    @property
    def sentences(self) -> list[str]:
        if not (self.filling or self.guided or self.probes):
            return ["The nodes were given, and not chosen by the model."] * bool(self.given)
        sources = {
            "given beforehand": self.given,
            "taken from a scrambled Sobol sequence": self.filling,
            f"chosen in turn {_AIMS.get(self.acquisition)}": self.guided,
            "placed at random or in gaps, to test the model": self.probes,
        }
        parts = [
            f"{count} {'was' if count == 1 else 'were'} {how}" for how, count in sources.items() if count
        ]
        return [f"Of the nodes, {'; '.join(parts)}."]
