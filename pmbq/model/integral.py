"""The integral as a variable in a user's own PyMC model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from pmbq.gp.kernels import Matern52
from pmbq.gp.tracing import Tensor
from pmbq.inputs.interpreted import INTERPRETED
from pmbq.inputs.pymc_internals import random_variables
from pmbq.inputs.tables import read_nodes
from pmbq.model.members import Member
from pmbq.model.problem import Problem
from pmbq.model.pymc_model import add_integral, add_process, mean_of_f
from pmbq.model.specification import Specification, split_noise


def integral(
    name: str,
    X: Any,
    y: Any,
    measure: Any,
    *,
    kernel: Any = None,
    mean: Any = None,
    noise: Any = None,
    feedback: bool | None = None,
) -> Tensor:
    """Add a GP's hyperparameters and its integral to the model in context, and return the integral.

    The integral is the variable `name`; the others are `name_mean`, `name_variance`,
    `name_lengthscale` and so on.

    Parameters
    ----------
    name : str
    X, y
        The nodes and their values, as in `from_data`. `y` may also be a tensor.
    measure
        As in `Quadrature`.
    kernel : Kernel, optional
        One kernel; the default is `Matern52()`.
    mean, noise : optional
        As in `from_data`. These two, and the kernel's lengthscale and amplitude, may also be
        variables of your model, so that several integrals can share them.
    feedback : bool, optional
        Needed if `y` depends on the model's random variables. With True, the GP's likelihood is part
        of the model: it informs the hyperparameters, and pulls on the variables behind `y`. With
        False it is left out: nothing is pulled on, and the hyperparameters keep their priors.
    """
    if pm.Model.get_context(error_if_none=False) is None:
        raise TypeError(
            "pmbq.integral needs a model: call it inside `with pm.Model():`, or use pmbq.from_data."
        )
    if isinstance(X, Variable):
        raise TypeError("X is a tensor; give the nodes as numbers.")
    noise, sds = split_noise(noise)
    specification = Specification.read(
        measure, Matern52() if kernel is None else kernel, mean, noise, symbolic=True
    )
    if specification.measure.discrete.any():
        raise ValueError(
            "pmbq.integral needs continuous inputs, since a sum over draws or discrete values has no "
            "gradient for NUTS to follow. Use pmbq.from_data, or add one integral for each discrete value."
        )
    if len(specification.kernels) > 1:
        raise ValueError(
            "pmbq.integral takes one kernel; pmbq.from_data(...).kernel_weights can help to choose it."
        )
    if isinstance(y, list | tuple) and any(isinstance(each, Variable) for each in y):
        y = pt.stack(y)
    if isinstance(y, Variable):
        problem = _with_symbolic_values(specification, X, y, sds, feedback)
    else:
        problem = Problem.build(specification, specification.read_data(X, y, sds))
    if problem.featureless and specification.kernels[0].amplitude is None:
        raise ValueError(
            f"All values of {name!r} are equal, so they cannot set the scale of the default priors; "
            "give the kernel an amplitude."
        )
    member, prefix = Member(0), f"{name}_"
    draw = add_process(problem, member, prefix, likelihood=feedback is not False)
    return add_integral(name, problem, *mean_of_f(problem, member, draw, prefix))


def _with_symbolic_values(
    specification: Specification, X: Any, y: Tensor, sds: Any, feedback: bool | None
) -> Problem:
    count = len(read_nodes(specification.measure, X))
    if y.ndim != 1 or y.type.shape[0] not in (None, count):
        raise ValueError(f"y has shape {y.type.shape}; give one value for each of the {count} nodes.")
    random = bool(random_variables([y]))
    if random and feedback is None:
        raise ValueError(
            "y depends on the model's random variables, so the GP's likelihood would pull on them. Pass "
            "feedback=True to let it (y is then also modelled as a draw from the GP), or feedback=False "
            "to leave it out (the GP's hyperparameters then keep their priors)."
        )
    # Fixed data, as in pm.Data, set the scale by what they hold now. Random ones have no scale.
    data = specification.read_data(X, np.zeros(count) if random else y.eval(mode=INTERPRETED), sds)
    problem = Problem.build(specification, data)
    if random:
        scale_free = specification.kernels[0].amplitude is None
        noisy = specification.noise is not None or data.noise.any()
        needs_scale = feedback or noisy or count < 2 or not isinstance(specification.mean, np.ndarray | None)
        if isinstance(specification.noise, str) or (scale_free and needs_scale):
            raise ValueError(
                "y is random, so it cannot set the scale of the default priors. Give the kernel's amplitude, "
                "and any noise, as a number or a prior."
            )
        problem = replace(problem, featureless=False, integrated=scale_free)
    values = (pt.specify_shape(y, count)[problem.rows] - problem.shift) / problem.scale
    return replace(problem, observations=problem.observations._replace(values=values))
