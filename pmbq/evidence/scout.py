"""The search for further modes: try mirror images, look where one could hide, and climb from high nodes.

Each errand is plain code that looks its values up among the evaluations. One that is missing stops it, and
becomes the next node; it then starts again from the top. So a file need hold only what an errand began with,
and nodes may come back in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from pmbq.evidence import symmetry
from pmbq.evidence.atlas import MOST_ISLANDS, Atlas, whitening
from pmbq.evidence.climb import climb, has_way_round
from pmbq.evidence.hiding import Hideouts
from pmbq.evidence.leads import LEAD, SUSPECT, View
from pmbq.evidence.log_joint import LogJoint
from pmbq.evidence.mirrors import families, image, in_latent, worth_folding
from pmbq.fit.laplace import Normal
from pmbq.gp.draws import Arrays, grouped, ungrouped

# Values at mirror images differ only by rounding: of the sum, and of a prior's quantiles on a steep slope.
_EQUAL, _EQUAL_PER_DEPTH = 1e-12, 1e-6
_FIRST_MISSES = 3  # usual symmetries that may fail, before any mode is known
_FIRST_GROUP = 24  # the most maps then, as they may prove to leave the only mode where it is
_UNLIKELY = 12.0  # nats: an image that the prior puts this far below its original is not tried
_CONCAVE = 0.5  # of the rise: on the slope of one mode, the middle of a line has made more than this
_MOST_PATIENCE = 3  # times the usual: a climb along a curved ridge could go on for long
_NORMAL_PATIENCE = 3  # times the usual, where the known modes cannot explain a lead by their tails
_SPACING, _SPACING_PER_NOISE = 0.25, 1.5  # of a climb's differences, in sds
_SEARCHED = 0.02  # the share of imagined twins that may still hide when the search ends
_EXPLORING = 0.5  # of all evaluations: the most that look for them, so that the known modes get measured
_LATE = 16  # plus 2d: the later values after which a node that has not come back is taken to have failed
_SAME_PLACE = 1e-3  # in sds of the narrowest island, or of the prior until there is one


class Stage(IntEnum):
    OPENING = 0  # trying the usual symmetries, which need no mode to be known
    WAITING = 1  # for the first mode
    MIRRORING = 2
    CLIMBING = 3
    WATCHING = 4  # for a node that is too high


def _patience(view: View) -> int:
    """The evaluations that climbs may spend in vain. Heavy tails and ridges would give leads without end."""
    return (8 + 2 * view.joint.latent.shape[1]) * (_NORMAL_PATIENCE if view.has_normal_tails else 1)


def _same_place(islands: Sequence[Normal]) -> float:
    return _SAME_PLACE * min([1.0, *(np.linalg.svd(each.factor, compute_uv=False)[-1] for each in islands)])


class _MissingError(Exception):
    def __init__(self, points: np.ndarray) -> None:
        self.points = points


@dataclass(frozen=True, eq=False)
class Scout:
    """What the search has done. Points are latent."""

    generators: np.ndarray  # of the symmetries found
    asked: np.ndarray  # each point, and then how many values there were at the time
    trodden: np.ndarray  # by climbs that have ended
    explorers: np.ndarray  # where a twin of a known mode might have hidden
    # What the errand in hand began with: its nodes, and either the maps to try or the island to climb by.
    start: np.ndarray
    given: np.ndarray
    strength: float = 0.0  # of the funnel, for that island
    depth: float = 0.0  # of the climb's start, which later nodes would change, and every step with it
    known: int = 0  # how many nodes there were
    stage: int = Stage.OPENING
    in_vain: int = 0  # evaluations, since a mode was last found
    shallowest: float = 1.0  # of the leads that came to nothing

    @classmethod
    def recalled(cls, memory: Arrays, dim: int) -> Scout:
        if saved := ungrouped("scout", memory):
            plain: dict[str, Any] = {name: each if each.ndim else each.item() for name, each in saved.items()}
            return cls(**plain)
        points, maps = np.empty((0, dim)), np.empty((0, dim + 1, dim + 1))
        return cls(maps, np.empty((0, dim + 1)), points, points, points, maps)

    def to_arrays(self) -> Arrays:
        return grouped("scout", {each.name: np.asarray(getattr(self, each.name)) for each in fields(self)})

    @cached_property
    def symmetries(self) -> np.ndarray:
        group = symmetry.generated(self.generators)
        assert group is not None
        return group


class Report(NamedTuple):
    scout: Scout
    atlas: Atlas | None  # with any island that was found
    wanted: np.ndarray  # the points that the errand in hand waits for
    aside: np.ndarray  # rows of high nodes that no island accounts for
    doubt: int | None  # the row of a node that may well lie on a mode that is not measured
    hiding: float = 0.0  # the chance that the nodes would have missed a twin of the known modes
    is_done: bool = False  # whether the search has run its course


@dataclass(eq=False)
class Scouting:
    """Takes the search as far as the evaluations allow."""

    joint: LogJoint
    scout: Scout
    atlas: Atlas | None
    is_charted: bool  # whether the atlas is good enough to tell what is too high
    _rows: list[int] = field(default_factory=list)  # that the errand in hand has looked up

    def report(self) -> Report:
        errands = (self._open, self._wait, self._mirror, self._climb, self._watch)
        wanted = self.joint.latent[:0]
        try:
            while errands[self.scout.stage]():
                self._rows = []
        except _MissingError as missing:
            wanted = missing.points
        if self.atlas is None or self.scout.stage < Stage.MIRRORING:
            return Report(self.scout, self.atlas, wanted, np.empty(0, int), None)
        doubt = self._doubt(view := self._view())
        hideouts = Hideouts.of(view, self._unanswered[self._is_lost(self._unanswered)])
        is_done = self.is_charted and not len(wanted) and doubt is None and hideouts.share <= _SEARCHED
        return Report(
            self.scout, self.atlas, wanted, np.flatnonzero(view.stray), doubt, hideouts.chance, is_done
        )

    @property
    def _dim(self) -> int:
        return self.joint.latent.shape[1]

    def _note(self, **changes: object) -> bool:
        self.scout = replace(self.scout, **changes)  # type: ignore[arg-type]
        return True

    @property
    def _tolerance(self) -> float:
        """In latent units: a node this near to a point is that point, come back rounded."""
        return _same_place(() if self.atlas is None else self.atlas.islands)

    def _values(self, points: np.ndarray, tolerance: float | None = None) -> np.ndarray:
        """The log joint density in latent space. It is −inf out of reach, and where f has failed."""
        joint, gaps, tolerance = self.joint, cdist(points, self.joint.latent), tolerance or self._tolerance
        known = gaps.min(1) < tolerance
        self._rows += gaps.argmin(1)[known].tolist()
        if (missing := ~known & ~self._is_lost(points, tolerance)).any():
            raise _MissingError(points[missing])
        return np.where(known, joint.latent_values[gaps.argmin(1)], -np.inf)

    def _is_lost(self, points: np.ndarray, tolerance: float | None = None) -> np.ndarray:
        """Whether it is no use waiting for the value at each point."""
        asked, (low, high) = self.scout.asked, self.joint.specification.latent_bounds
        late = asked[asked[:, -1] + _LATE + 2 * self._dim < len(self.joint.data), :-1]
        failed = cdist(points, late).min(1, initial=np.inf) < (tolerance or self._tolerance)
        return failed | ~((low < points) & (points < high)).all(1)

    @property
    def _unanswered(self) -> np.ndarray:
        """The explorers that have no value."""
        return self.scout.explorers[cdist(self.scout.explorers, self.joint.latent).min(1) >= self._tolerance]

    # Symmetries.

    def _are_equal(self, here: float, there: np.ndarray) -> np.ndarray:
        depth = self.joint.latent_values.max() - here
        return np.abs(there - here) <= _EQUAL * abs(here) + _EQUAL_PER_DEPTH * (1 + depth)

    def _is_symmetry(self, mirror: np.ndarray, nodes: np.ndarray) -> bool:
        """Whether the values are equal at the images of these nodes, which are tried in turn."""
        for node in nodes[:, None]:
            pair = np.vstack([node, image(self.joint.specification, mirror, node)])
            # A node must not stand for its own image, and one that the map leaves in place proves nothing.
            apart = float(np.linalg.norm(pair[1] - pair[0]))
            if not (apart and self._are_equal(*self._values(pair, min(self._tolerance, apart / 4)))):
                return False
        return True

    def _with(self, generators: np.ndarray, mirror: np.ndarray, most: int) -> np.ndarray | None:
        """The generators and this map, if it is a symmetry and their group has at most this many."""
        nodes = self.scout.start
        latent = in_latent(self.joint.specification, mirror)
        if latent is None:
            self._values(image(self.joint.specification, mirror, nodes[:1]))  # it may yet lead to a mode
            return None
        if np.abs(replace(self.scout, generators=generators).symmetries - latent).max((1, 2)).min() < 1e-6:
            return generators
        more = np.vstack([generators, latent[None]])
        return (
            more if symmetry.generated(more, most) is not None and self._is_symmetry(mirror, nodes) else None
        )

    def _open(self) -> bool:
        joint, specification = self.joint, self.joint.specification
        if not len(self.scout.start):
            self._note(start=joint.latent[joint.distinct[np.argsort(-joint.values[joint.distinct])[:2]]])
        generators, misses = self.scout.generators, 0
        # Noise would hide an equality, and on a plateau one proves nothing.
        exact = not joint.data.noise.any() and np.ptp(
            self._values(self.scout.start) - specification.log_weight(self.scout.start)
        )
        for family in families(specification) if exact else []:
            if misses < _FIRST_MISSES and in_latent(specification, family[0]) is not None:
                for mirror in family:
                    if (more := self._with(generators, mirror, _FIRST_GROUP)) is None:
                        misses += 1
                        break
                    generators = more
        return self._note(generators=generators, stage=Stage.WAITING)

    def _wait(self) -> bool:
        if self.atlas is not None and self.atlas.temperature == 1:
            self._note(generators=worth_folding(self.scout.generators, self.atlas))
        return self.is_charted and self._aim_mirrors(None)

    def _aim_mirrors(self, island: int | None) -> bool:
        """Choose the maps whose images of an island's top would best explain the other nodes."""
        view, specification = self._view(), self.joint.specification
        atlas = view.joint.atlas
        assert atlas is not None
        rows = view.joint.highest(int(atlas.shares.argmax()) if island is None else island)
        high = rows[: max(view.joint.in_core[rows].sum(), 1)]
        start = self.joint.latent[[high[0], high[len(high) // 2]]]
        far, scored = view.joint.distinct[~view.at_home[view.joint.distinct]], []
        usual = [each for family in families(specification) for each in family]
        for mirror in symmetry.distinct([*usual, *symmetry.Mirrors(specification.measure).others()]):
            images = image(specification, mirror, np.vstack([start[:1], self.joint.latent[far]]))
            radius = atlas.locate(images).radius
            if radius[0] > view.home and (images[0] @ images[0] - start[0] @ start[0]) / 2 < _UNLIKELY:
                expected = np.minimum(radius[1:], view.joint.places.radius[far]) ** 2 / 2
                scored.append(
                    (np.abs(np.log1p(expected) - np.log1p(view.depth[far])).sum(), images[0], mirror)
                )
        scored.sort(key=lambda each: each[0])
        images = np.reshape([each[1] for each in scored], (-1, self._dim))
        first = np.sort(np.unique(np.round(images, 3), axis=0, return_index=True)[1])[: 2 + self._dim // 2]
        maps = np.reshape([scored[each][2] for each in first], (-1, self._dim + 1, self._dim + 1))
        return self._note(stage=Stage.MIRRORING, start=start, given=maps)

    def _mirror(self) -> bool:
        specification, start = self.joint.specification, self.scout.start
        # A symmetry that was found far from the mass may not hold in it.
        earlier = [symmetry.apply(each, start[:1]) for each in self.scout.generators]
        images = [image(specification, each, start[:1]) for each in self.scout.given]
        here, *there = self._values(np.vstack([start[:1], *earlier, *images]))
        generators = self.scout.generators[self._are_equal(here, np.array(there[: len(earlier)]))]
        for mirror in self.scout.given:
            if (more := self._with(generators, mirror, symmetry.LARGEST_GROUP)) is not None:
                generators = more
        return self._note(generators=generators, stage=Stage.WATCHING)

    # Climbs.

    def _view(self) -> View:
        assert self.atlas is not None
        return View(
            self.joint,
            replace(self.atlas, symmetries=self.scout.symmetries),
            self.scout.trodden,
            self.scout.asked[:, :-1],
        )

    def _watch(self) -> bool:
        if not self.is_charted:
            return False
        scout, view = self.scout, self._view()
        # Explorers are planned on the hope that those before them find nothing, so a batch can take many.
        hideouts, patience = Hideouts.of(view, self._unanswered), _patience(view)
        allowed = _EXPLORING * len(self.joint.data)
        exploring = hideouts.share > _SEARCHED and len(scout.explorers) < allowed
        # A climb costs many evaluations, so a weak lead waits in case exploring turns up a better one.
        limit = SUSPECT if exploring or not self._is_lost(self._unanswered).all() else LEAD
        leads = view.leads(limit if scout.in_vain < patience else min(limit, scout.shallowest / 2))
        if len(leads) and len(view.atlas) < MOST_ISLANDS:
            places = view.joint.places
            normal = view.atlas.islands[places.island[leads[0]]]
            # The island is seen from the lead's own side of the symmetries.
            given = np.vstack([np.c_[normal.factor, normal.centre], np.eye(self._dim + 1)[-1]])
            given = np.array([given, np.linalg.inv(view.atlas.symmetries[places.image[leads[0]]])])
            start = self.joint.latent[leads[:1]]
            self._note(
                start=start, given=given, strength=view.atlas.funnel.strength, known=len(self.joint.data)
            )
            return self._note(stage=Stage.CLIMBING, depth=view.depth[leads[0]])
        if exploring:
            return self._note(explorers=np.vstack([scout.explorers, hideouts.best_test()]))
        self._values(scout.explorers)
        return False

    def _climb(self) -> bool:
        scout, view = self.scout, self._view()
        funnel, (colouring, unfolding) = replace(view.atlas.funnel, strength=scout.strength), scout.given
        chart = Normal(colouring[:-1, -1], colouring[:-1, :-1])
        spacing = max(_SPACING, _SPACING_PER_NOISE * float(np.median(self.joint.data.noise)))
        tolerance = _same_place([chart])

        def latent(scores: np.ndarray) -> np.ndarray:
            return symmetry.apply(unfolding, funnel.bend(chart.colour(scores)))

        def scores_of(points: np.ndarray) -> np.ndarray:
            return chart.whiten(funnel.straighten(symmetry.apply(np.linalg.inv(unfolding), points)))

        def height(scores: np.ndarray) -> np.ndarray:
            return self._values(latent(scores), tolerance) + funnel.log_volume(
                funnel.bend(chart.colour(scores))
            )

        def row_of(score: np.ndarray) -> int:
            return int(cdist(latent(score[None]), self.joint.latent).argmin())

        def way_home(score: np.ndarray) -> np.ndarray:
            """From here to the nearest higher node of those known before, or else to the island's centre."""
            higher = np.flatnonzero(view.joint.values[: scout.known] > view.joint.values[row_of(score)])
            others = scores_of(self.joint.latent[higher]) if len(higher) else 0 * score[None]
            return np.array([score, others[cdist(score[None], others).argmin()]])

        def is_parted(score: np.ndarray, level: float, rise: float = 0.0) -> bool:
            """Whether that way sags: its middle has made less than this share of the rise."""
            ends = way_home(score)
            gain = max(height(ends[1:])[0] - level, 0.0) if ends[1].any() else 0.0
            return bool(height(ends.mean(0)[None])[0] < level + rise * gain)

        def is_in_vain(score: np.ndarray, level: float) -> bool:
            row, spent = row_of(score), (scout.in_vain + len(set(self._rows))) / _patience(view)
            if view.at_home[row] or view.shallowness[row] > 1:
                return True
            if spent > _MOST_PATIENCE and view.shallowness[row] > view.shallowness[self._rows[0]] / 2:
                return True
            is_promising = view.shallowness[row] <= min(scout.shallowest / 2, view.shallowness[self._rows[0]])
            if spent > 1 and not is_promising:
                return not is_parted(score, level)
            return view.depth[row] < self.joint.core_depth and not is_parted(score, level, _CONCAVE)

        start = scores_of(scout.start)[0]
        level, summit = height(start[None])[0], None
        if not is_in_vain(start, level):
            summit = climb(height, start, spacing, is_in_vain, level + scout.depth)
        found = None
        if summit is not None:
            # So few steps may take a peak to be far narrower than it is.
            log_mass = max(np.linalg.slogdet(summit.factor)[1], 0.0) - view.depth[row_of(summit.centre)]
            top = height(summit.centre[None])[0]
            if (
                log_mass > -self.joint.core_depth / 2
                and is_parted(summit.centre, top)
                and not has_way_round(height, way_home(summit.centre), spacing, top)
            ):
                found = summit
        self._note(trodden=np.vstack([scout.trodden, self.joint.latent[self._rows]]), stage=Stage.WATCHING)
        if found is None:
            shallowest = min(scout.shallowest, view.shallowness[self._rows[0]])
            return self._note(in_vain=scout.in_vain + len(set(self._rows)), shallowest=shallowest)
        root = chart.factor @ found.factor
        island = whitening(chart.colour(found.centre), root @ root.T)
        shares = np.append(view.atlas.shares, view.atlas.shares.max() * np.exp(min(log_mass, 30.0)))
        self.atlas = view.atlas.with_islands([*view.atlas.islands, island], shares)
        self._note(in_vain=0, shallowest=1.0)
        self.is_charted = False  # until the GP has seen the new island
        return self._aim_mirrors(len(shares) - 1)

    def _doubt(self, view: View) -> int | None:
        """A high stray; a climb that leads away; or a very shallow node, if no such has come to nothing."""
        if view.stray.any():
            return int(view.stray.argmax())
        suspect = SUSPECT if not self.scout.in_vain else 0.0
        if self.scout.stage == Stage.CLIMBING:
            row = max(self._rows, key=lambda each: view.joint.values[each])
            gain = view.shallowness[row] / view.shallowness[self._rows[0]]
            return row if gain < 0.5 or (gain <= 1 and view.shallowness[row] < suspect) else None
        return next(iter(view.leads(suspect).tolist()), None)
