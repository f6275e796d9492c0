"""A run as the arrays of a file. docs/file-format.md describes them."""

import json
import math
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

import numpy as np

from pmbq.design.history import Step
from pmbq.evidence.coordinates import JointSpecification
from pmbq.fit.importance import ImportancePosterior
from pmbq.fit.posterior import Posterior
from pmbq.gp.draws import Arrays, Draws, grouped, ungrouped
from pmbq.inputs.data import Data
from pmbq.inputs.levels import Levels
from pmbq.inputs.outputs import Outputs
from pmbq.model.hyperparameters import complete
from pmbq.model.members import Member
from pmbq.model.problem import Problem
from pmbq.model.specification import Specification
from pmbq.run import files, migration
from pmbq.run.outputs import OutputsStudy, modelled
from pmbq.run.state import State
from pmbq.targets.question import Question
from pmbq.targets.questions import question_from_dict, question_to_dict
from pmbq.targets.target import Answer, Answers

_DIMENSIONS = {
    "X": ("node", "axis"),
    "y": ("node", "output"),
    "noise": ("node", "output"),
    "pending": ("pending_node", "axis"),
}

type Settings = dict[str, Any]


def write(path: Path, state: State) -> None:
    settings: Settings = {
        "kind": state.study.kind,
        "measure": state.specification.measure.to_dict(),
        "model": state.specification.model_dict(),
        "acquisition": state.acquisition,
        "target": question_to_dict(state.question),
        "seed": state.seed,
        "stop_reason": state.stop_reason,
        "outputs": state.data.outputs and astuple(state.data.outputs),
        "noise_by_output": list((state.noise_by_output or {}).items()),
        "cost": state.levels and state.levels.cost,
    }
    steps = [np.broadcast_arrays(*step) for step in state.history]
    arrays = {
        "X": state.data.nodes,
        "y": state.data.values,
        "noise": state.data.noise,
        "pending": state.pending,
        "failed": np.reshape(state.failed, (-1, state.pending.shape[1])),
        "history": np.array(steps, float).reshape(-1, len(Step._fields), *state.data.values.shape[1:]),
        **grouped("memory", state.memory),
        **grouped("samples", state.specification.measure.to_arrays()),
    }
    if isinstance(state.answer, Answers) and isinstance(state.posterior, tuple):
        fits = [fit if own else None for fit, own in zip(state.posterior, modelled(state.data), strict=True)]
        parts = list(map(_stored_fit, state.answer.each, fits, strict=True))
        arrays |= grouped("outputs", _packed([own for own, _ in parts]))
        settings["by_output"] = [
            more | {"shapes": {name: each.shape for name, each in own.items()}} for own, more in parts
        ]
    elif isinstance(state.answer, Answer) and not isinstance(state.posterior, tuple):
        own, more = _stored_fit(state.answer, state.posterior)
        arrays, settings = arrays | own, settings | more
    arrays["settings"] = np.frombuffer(json.dumps(settings).encode(), np.uint8)
    files.write(path, {name: (_dimensions(name, each), each) for name, each in arrays.items()})


def _dimensions(name: str, array: np.ndarray) -> tuple[str, ...]:
    return _DIMENSIONS.get(name, ())[: array.ndim] or tuple(
        f"length_{length}_{axis}" for axis, length in enumerate(array.shape)
    )


def _stored_fit(answer: Answer | None, posterior: Posterior[Answer] | None) -> tuple[Arrays, Settings]:
    arrays: Arrays = {}
    settings: Settings = {}
    if answer is not None:
        _put_answer("answer", answer, arrays, settings)
    if posterior is not None:
        _put_answer("fitted", posterior.answer, arrays, settings)
        arrays |= grouped("draw", posterior.draws) | grouped("statistic", posterior.statistics)
        arrays |= grouped("problem", posterior.problem.to_arrays()) | {
            "weight_errors": posterior.weight_errors
        }
        settings["members"] = list(posterior.weights.items())
    return arrays, settings


def _put_answer(name: str, answer: Answer, arrays: Arrays, settings: Settings) -> None:
    settings[name] = {key: getattr(answer, key) for key in ("informed", "missing", "error_sources")}
    arrays |= {f"{name}_means": answer.means, f"{name}_sds": answer.sds}
    if answer.entries:
        arrays[f"{name}_entries"] = np.array([(each.means, each.sds) for each in answer.entries])
        settings[f"{name}_entries"] = [each.error_sources for each in answer.entries]


def _packed(parts: list[Arrays]) -> Arrays:
    """Each name's arrays end to end, since a file takes milliseconds for each variable."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([part[name].ravel() for part in parts if name in part]) for name in names}


def _unpacked(packed: Arrays, shapes: list[dict[str, list[int]]]) -> list[Arrays]:
    rest, parts = dict(packed), []
    for own in shapes:
        parts.append({name: rest[name][: math.prod(shape)].reshape(shape) for name, shape in own.items()})
        rest |= {name: rest[name][math.prod(shape) :] for name, shape in own.items()}
    return parts


def read(path: Path) -> State:
    version, arrays = files.read(path)
    try:
        settings = json.loads(arrays["settings"].tobytes())
        if version == 1:
            arrays, settings = migration.from_format_1(arrays, settings)
        return _state(arrays, settings)
    except (KeyError, TypeError, ValueError) as error:
        raise files.damaged(path, error) from error


def _answer(name: str, arrays: Arrays, settings: Settings, asked: Question | None = None) -> Answer:
    whole = Answer(arrays[f"{name}_means"], arrays[f"{name}_sds"], **settings[name])
    bounded = replace(whole, bounds=asked.bounds) if asked else whole
    parts = zip(arrays.get(f"{name}_entries", ()), settings.get(f"{name}_entries", ()), strict=True)
    entries = [replace(bounded, means=means, sds=sds, error_sources=own) for (means, sds), own in parts]
    return Answer.of_several(entries) if entries else bounded


def _posterior(problem: Problem, arrays: Arrays, settings: Settings) -> Posterior[Answer]:
    draws, statistics = complete(ungrouped("draw", arrays)), Draws(ungrouped("statistic", arrays))
    weights = {Member.from_json(member): weight for member, weight in settings["members"]}
    kind = ImportancePosterior if "effective" in statistics else Posterior
    return kind(
        problem, draws, statistics, weights, arrays["weight_errors"], _answer("fitted", arrays, settings)
    )


def _step(row: np.ndarray) -> Step:
    mean, lower, upper = row[1:4].tolist() if row.ndim == 1 else row[1:4]
    return Step(int(row[0].max()), mean, lower, upper, bool(row[4].max()))


def _state(arrays: Arrays, settings: Settings) -> State:
    question = question_from_dict(settings.get("target"))
    kind = JointSpecification if settings["kind"] == "evidence" else Specification
    state = State(
        kind.from_dicts(settings["measure"] | {"draws": ungrouped("samples", arrays)}, settings["model"]),
        settings["acquisition"],
        settings["seed"],
        Data(arrays["X"], arrays["y"], arrays["noise"], outputs=Outputs.from_json(settings.get("outputs"))),
        arrays["pending"],
        tuple(map(_step, arrays["history"])),
        ungrouped("memory", arrays),
        answer=_answer("answer", arrays, settings, question) if "answer" in settings else None,
        stop_reason=settings["stop_reason"],
        question=question,
        noise_by_output=dict(settings.get("noise_by_output", ())) or None,
        levels=Levels.read(settings["cost"]) if settings.get("cost") else None,
    ).failed_at(arrays["failed"].tolist())
    if isinstance(study := state.study, OutputsStudy) and "by_output" in settings:
        listed, problems = settings["by_output"], study.problems(state.data)
        parts = _unpacked(ungrouped("outputs", arrays), [each["shapes"] for each in listed])
        fits = {place: _posterior(each, parts[place], listed[place]) for place, each in problems.items()}
        answers = tuple(_answer("answer", *each, question) for each in zip(parts, listed, strict=True))
        return replace(state, posterior=study.with_constants(state.data, fits), answer=Answers(answers))
    if "fitted" not in settings:
        return state
    problem = study.problem(state.data, ungrouped("problem", arrays))
    return replace(state, posterior=_posterior(problem, arrays, settings))
