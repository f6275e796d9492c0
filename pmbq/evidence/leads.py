"""Signs of another mode: nodes that are higher than the modes found so far explain."""

from dataclasses import replace

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.evidence.atlas import CORE_RADIUS, Atlas
from pmbq.evidence.log_joint import LogJoint

_HOME = 2.0  # plus √d: the radius of an island's bulk, in sds
# A node's shallowness is its depth, over that of its island's normal there.
LEAD, SUSPECT = 0.8, 0.4  # below the first it is worth a climb, and below the second, a doubt until then
_NEARLY_ALL = 0.7  # of the far nodes: the rest may be on the slope of another mode
_ISOLATED = 0.6  # of its distance to the centre, within which a lead has no higher node


class View:
    """Each node, as the atlas sees it. The scout has `trodden` and `asked` for some latent points."""

    def __init__(self, joint: LogJoint, atlas: Atlas, trodden: np.ndarray, asked: np.ndarray) -> None:
        self.atlas, self.joint = atlas, replace(joint, atlas=atlas)
        places, values = self.joint.places, self.joint.values
        self.home = _HOME + np.sqrt(joint.latent.shape[1])
        self.at_home = places.radius < self.home
        tops = np.full(len(atlas), -np.inf)
        np.maximum.at(tops, places.island[self.at_home], values[self.at_home])
        tops[tops == -np.inf] = self.joint.best
        self.depth = np.maximum(tops[places.island] - values, 0.0)
        self.shallowness = (self.depth + 1) / (places.radius**2 / 2 + 1)
        trodden, asked = (
            cdist(joint.latent, each).min(1, initial=np.inf) < 1e-9 for each in (trodden, asked)
        )
        self._open = ~self.at_home & ~trodden & joint.feasible
        # High nodes that the GP did not choose would pull their island out of shape.
        high, local = values > tops.max() - joint.core_depth, places.local()
        gaps = cdist(local, local[high & (places.radius < CORE_RADIUS)]).min(1, initial=np.inf)
        self.stray = self._open & high & ((asked & (self.shallowness < SUSPECT)) | (gaps > CORE_RADIUS / 2))

    @property
    def has_normal_tails(self) -> bool:
        """Whether nearly all far nodes are as deep as a normal, so that any lead stands out."""
        ratios = self.shallowness[~self.at_home]
        return bool(((ratios > LEAD) & (ratios < 1 / LEAD)).sum() > _NEARLY_ALL * len(ratios))

    def leads(self, shallower: float) -> np.ndarray:
        """The rows to climb from, the most promising first."""
        places, values = self.joint.places, self.joint.values
        rows = np.flatnonzero(self.stray | (self._open & (self.shallowness < shallower)))
        # A higher node nearby is a better start, or shows the way round a curved ridge.
        gaps = np.where(
            values > values[rows, None], cdist(places.local(np.inf)[rows], places.local(np.inf)), np.inf
        )
        gaps[:, (places.island != places.island[rows, None]).all(0)] = np.inf
        if self.has_normal_tails:  # a node that its island explains then says nothing of a lead
            gaps[:, self.shallowness > LEAD] = np.inf
        rows = rows[self.stray[rows] | (gaps.min(1) > _ISOLATED * places.radius[rows])]
        return rows[np.lexsort([self.depth[rows] / places.radius[rows], ~self.stray[rows]])]
