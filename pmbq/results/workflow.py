"""ArviZ's cross-validation and power-scaling, each given the likelihood that it needs."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from arviz_base import dataset_to_dataframe
from arviz_stats import loo as psis_loo
from arviz_stats import psense

from pmbq.fit.posterior import Posterior
from pmbq.results.datatree import per_draw_dataset, posterior_dataset, untied

SENSITIVE = 0.05  # ArviZ's threshold


def loo(idata: xr.DataTree, pointwise: bool) -> Any:
    if "log_likelihood" not in idata.children:
        raise ValueError(
            "The other values cannot predict one that is left out: there are too few, or all are equal. "
            "Add evaluations."
        )
    return psis_loo(idata, pointwise=pointwise)


def sensitivity(posterior: Posterior, var_names: str | list[str] | None) -> pd.DataFrame:
    """As `psense_summary`, but with the joint likelihood: the conditionals do not multiply to it."""
    drawn = posterior_dataset(posterior)
    names = [var_names] if isinstance(var_names, str) else list(drawn if var_names is None else var_names)
    if not names or not set(names) <= set(drawn):
        raise ValueError(f"var_names is {var_names!r}; choose among {list(drawn)}.")
    drawn = drawn[names]
    spread = drawn.max(["chain", "draw"]) - drawn.min(["chain", "draw"])
    # The distance is free of units, but its arithmetic is not. A constant has no distance at all.
    drawn = (drawn - drawn.mean(["chain", "draw"])) / spread.where(spread > 0)

    def distances(group: str, log_density: np.ndarray) -> xr.Dataset:
        if np.ptp(log_density) == 0:
            return xr.zeros_like(spread)
        groups = {"posterior": drawn, f"log_{group}": per_draw_dataset(posterior, joint=untied(log_density))}
        with np.errstate(invalid="ignore"), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # ArviZ's own use of xarray
            if len(np.unique(log_density)) <= len(posterior.weights):  # one value a member, and so no tail
                warnings.filterwarnings("ignore", "Estimated shape parameter of Pareto")
            return psense(xr.DataTree.from_dict(groups), group=group).fillna(0.0)

    densities = {
        "prior": posterior.statistics["log_prior"],
        "likelihood": posterior.statistics["log_likelihood"],
    }
    both = xr.concat([distances(*each) for each in densities.items()], "component")
    table = dataset_to_dataframe(both.assign_coords(component=list(densities)), sample_dims=["component"]).T
    prior, likelihood = table["prior"] >= SENSITIVE, table["likelihood"] >= SENSITIVE
    verdicts = ["potential prior-data conflict", "potential strong prior / weak likelihood"]
    return table.round(3).assign(diagnosis=np.select([prior & likelihood, prior], verdicts, "✓"))
