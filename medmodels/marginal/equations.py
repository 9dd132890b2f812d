"""A GEE's equations, with the working correlation that its options ask for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from medmodels.errors import DataError
from medmodels.marginal._gee import EstimatingEquations
from medmodels.marginal.correlation import Fixed, OneParameter, Structure, structure_type
from medmodels.marginal.panel import Panel
from medmodels.marginal.quadratic import QuadraticEstimator
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family
from medmodels.numerics.irls import Outcome


def build_structure(panel: Panel, options: Mapping[str, Any]) -> Structure:
    kind = structure_type(options["corstr"]) if panel.largest > 1 else Structure
    structure = Fixed(panel, options["corstr"]) if kind is Fixed else kind(panel)
    if (method := options["method"]) == "moment" or kind in (Structure, Fixed):
        return structure
    if not isinstance(structure, OneParameter):
        raise DataError(f"method={method!r} is for corstr='exchangeable', 'ar1' or 'ma1'.")
    return QuadraticEstimator(structure, panel, method == "qls", options["scale"])


def build_equations(
    family: Family,
    z: Floats,
    outcome: Outcome,
    panel: Panel,
    structure: Structure,
    scale: float | None,
) -> EstimatingEquations:
    """Each evaluation estimates the structure anew, and the `scale` unless it is given."""
    weighted, n_rows = np.empty(len(z)), panel.n_rows
    mean_weight = outcome.total_weight / n_rows

    def update(residuals: Floats, pearson: float) -> None:
        variance = scale or pearson / (n_rows - panel.lost_df)
        structure.estimate(
            np.multiply(residuals, panel.weights, out=weighted), variance / mean_weight
        )

    return EstimatingEquations(family, z, outcome, panel.bounds, structure.inverse, update)
