"""The areas under curves, and their differences."""

import numpy as np

from medmodels.numerics.arrays import Floats
from medmodels.results import Reference
from medmodels.survival.estimates import Estimates


def restricted_means(curves: Estimates, tau: float, level: float) -> dict[str, Floats]:
    """Each column is by curve and state."""
    parts = (_area(curves, i, tau) for i in range(curves.n_curves))
    areas, errors = np.stack([(area, _norms(influence)) for area, influence in parts], axis=1)
    margins = Reference().critical(1 - level) * errors
    limits = {"lower": areas - margins, "upper": areas + margins}
    return {"tau": np.full(areas.shape, tau), "rmst": areas, "se": errors, **limits}


def compare_areas(curves: Estimates, tau: float, level: float, base: int) -> dict[str, Floats]:
    """Of every other curve with the `base`. A ratio's limits are symmetric in its log."""
    (area, influence), rows, critical = (
        _area(curves, base, tau),
        [],
        Reference().critical(1 - level),
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # a state may be empty until tau
        for own, moved in (_area(curves, i, tau) for i in range(curves.n_curves) if i != base):
            relative = moved / own[:, None] - influence / area[:, None]
            rows.append((own - area, _norms(moved - influence), own / area, _norms(relative)))
        gaps, errors, ratios, log_errors = np.stack(rows, axis=1)
        return {
            "tau": np.full(gaps.shape, tau),
            "difference": gaps,
            "se": errors,
            "lower": gaps - critical * errors,
            "upper": gaps + critical * errors,
            "p_value": Reference().pvalues(gaps / errors),
            "ratio": ratios,
            "ratio_lower": ratios * np.exp(-critical * log_errors),
            "ratio_upper": ratios * np.exp(critical * log_errors),
        }


def _area(curves: Estimates, curve: int, tau: float) -> tuple[Floats, Floats]:
    """For each state, the area and its `Errors.influence`."""
    times, values = curves.from_origin(curve)
    widths, errors = (
        np.minimum(np.concatenate([times[1:], [tau]]), tau) - np.minimum(times, tau),
        curves.errors(curve),
    )
    weights = widths[:, None] * curves.slopes(curve)
    influences = [errors.influence(weights * state) for state in np.eye(values.shape[1])]
    return widths @ values, np.array(influences)


def _norms(influences: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(influences, influences)))
