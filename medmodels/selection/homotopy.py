"""The exact lasso path of a linear model, and whether the best subsets lie on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, listing
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import FitTable, Results
from medmodels.selection._homotopy import Homotopy
from medmodels.selection.criteria import has_variance
from medmodels.selection.layout import Layout
from medmodels.selection.paths import PenalizedPath, path_fields
from medmodels.selection.shrunk import fit_at
from medmodels.selection.space import Space
from medmodels.selection.subsets import MAX_BOUNDED, bounded_search

MAX_COLUMNS = 1_000


@checked_options
def lars(fit: Results, *, method: str = "lasso", keep: Any = None) -> LarsPath:
    """Follow a linear model's path from knot to knot, and choose one by Cp.

    Parameters
    ----------
    fit : LMResults
        The full model. Outside `keep`, each term must be one column and no margin of another.
    method : {"lasso", "lar"}
        A coefficient that reaches zero leaves, which gives the lasso; or it passes through, which
        is least angle regression.
    keep
        As in `best_subset`.

    Returns
    -------
    LarsPath

    References
    ----------
    Efron, Hastie, Johnstone and Tibshirani (2004), Annals of Statistics 32, 407-499.

    Examples
    --------
    >>> import medmodels as mm
    >>> path = mm.lars(mm.lm("bwt ~ age + lwt + smoke + ui", mm.datasets.load("birthwt")))
    >>> path.table[["action", "lambda", "Cp"]].round(2)
        action  lambda     Cp
    0     + ui  206.50  24.79
    1  + smoke  134.00  16.90
    2    + lwt  121.73  16.54
    3    + age   37.66   4.78
    4             0.00   5.00
    """
    is_lasso = choose("method", method, ("lasso", "lar")) == "lasso"
    with SERIAL_BLAS:
        space = Space(fit, keep)
        candidates, layout = space.candidates, _single_columns(space)
        total, n_fixed = float(candidates.weights.sum()), layout.n_fixed
        objective = layout.objective(candidates.loss)
        objective.evaluate(np.zeros(len(layout.to_working)))
        gram, pulls = objective.information / total, objective.gradient / total
        # The kept columns are orthonormal, so this takes them out of the others.
        shared = gram[:n_fixed, n_fixed:]
        rest = gram[n_fixed:, n_fixed:] - shared.T @ shared
        levels, loose = _knots(rest, pulls[n_fixed:] - pulls[:n_fixed] @ shared, is_lasso)
        coefs = np.hstack([pulls[:n_fixed] - loose @ shared.T, loose])

        deviances = candidates.loss.deviances(coefs @ layout.to_working.T)
        dfs, is_noisy = n_fixed + np.count_nonzero(loose, axis=1), has_variance(space)
        cp = deviances / (candidates.scale if is_noisy else np.nan) + 2 * dfs - candidates.n_rows
        best = int(cp.argmin()) if is_noisy else len(cp) - 1
        facts = {"Penalty": "lasso" if is_lasso else "least angle regression"}
        facts["Lambda"] = f"{levels[best]:.5g}" + ", by Cp" * is_noisy
        chosen = fit_at(layout, coefs[best], np.zeros_like(gram), dfs[best], facts)
    stretches = layout.models(np.abs(coefs[1:]) + np.abs(coefs[:-1]))
    before = np.vstack([space.kept, stretches])
    actions = [
        " ".join(f"{'+' if new[t] else '-'} {space.labels[t]}" for t in np.flatnonzero(old != new))
        for old, new in zip(before, stretches, strict=False)
    ]
    columns = {
        "action": [*actions, ""],
        "lambda": levels,
        "df": dfs,
        "deviance": deviances,
        "Cp": cp,
    }
    return LarsPath(
        **path_fields(layout, coefs, best, facts, chosen),
        warnings=(),
        _columns=columns,
        _models=np.vstack([before, layout.models(coefs[:-1])]),
        _keep=[space.labels[t] for t in np.flatnonzero(space.kept)],
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LarsPath(PenalizedPath):
    """The knots of a path, between which it is linear. It has all that `PenalizedPath` has.

    The table has the ``action`` taken at each knot, its ``lambda``, its number of coefficients as
    ``df``, its ``deviance`` and Mallows' ``Cp``.
    """

    _title = "Least angle regression"

    _models: Mask
    _keep: list[str]

    def concurrence(self) -> pd.DataFrame:
        """Whether the best subsets lie on this path (Huo and Ni, 2007).

        Returns
        -------
        DataFrame
            Each subset that minimises ``rss + cost * df`` for some cost, from ``cost_from`` to
            ``cost_to``; the ``criteria`` whose cost is in that range, at the full fit's variance;
            and whether it is ``on_path`` at some lambda above zero.

        Examples
        --------
        >>> import medmodels as mm
        >>> path = mm.lars(mm.lm("bwt ~ age + lwt + smoke + ui", mm.datasets.load("birthwt")))
        >>> path.concurrence()[["terms", "criteria", "on_path"]]
                            terms criteria  on_path
        0                       1              True
        1                      ui              True
        2              smoke + ui      BIC     True
        3        lwt + smoke + ui  Cp, RIC     True
        4  age + lwt + smoke + ui              True
        """
        space = Space(self._full, self._keep)
        if (n_free := int((~space.kept).sum())) > MAX_BOUNDED:
            raise DataError(f"{n_free} terms are past the limit of {MAX_BOUNDED} for best subsets.")
        models, sums, _ = bounded_search(space, 1, n_free)
        sizes = space.columns(models).sum(axis=1)
        gains, added = sums[:, None] - sums, sizes - sizes[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):
            costs = gains / added  # at which two are level
        low = np.where(added > 0, costs, 0).max(axis=1)
        high = np.where(added < 0, costs, np.inf).min(axis=1)
        scale, n = space.candidates.scale if has_variance(space) else np.nan, self._full.nobs
        prices = {"Cp": 2 * scale, "BIC": np.log(n) * scale, "RIC": 2 * np.log(n_free) * scale}
        table = {
            "terms": [space.text(model) for model in models],
            "df": sizes,
            "rss": sums,
            "cost_from": low,
            "cost_to": high,
            "criteria": [
                ", ".join(name for name, price in prices.items() if a <= price < b)
                for a, b in zip(low, high, strict=True)
            ],
            "on_path": (models[:, None] == self._models).all(axis=2).any(axis=1),
        }
        optimal = high - low > 1e-12 * sums[0]
        return FitTable({name: np.asarray(values)[optimal] for name, values in table.items()})

    @property
    def _shown(self) -> Sequence[int]:
        return sorted({*range(min(len(self._coefs), 30)), self._best})


def _single_columns(space: Space) -> Layout:
    if not space.candidates.least_squares:
        raise DataError("lars is for linear models. Use penalized for the others.")
    free = ~space.kept
    widths = (space.columns(space.needs) & ~space.columns(space.kept)).sum(axis=1)
    if wide := [space.labels[t] for t in np.flatnonzero(free & (widths > 1))]:
        raise DataError(
            f"The path is linear only for single columns, and {listing(wide)} cannot enter as one. "
            "Use keep=, or penalized."
        )
    if free.sum() > MAX_COLUMNS:
        raise DataError(f"lars takes up to {MAX_COLUMNS:,} terms. Use penalized.")
    return Layout.of(space)


def _knots(gram: Floats, pulls: Floats, is_lasso: bool) -> tuple[Floats, Floats]:
    """The lambdas at which the active columns change, down to 0, and the coefficients there."""
    path = Homotopy(gram, pulls, is_lasso)
    levels, coefs = [path.level], [path.coef.copy()]
    while path.level > 0 and len(levels) <= 20 * len(pulls):
        path.advance()
        levels.append(path.level)
        coefs.append(path.coef.copy())
    if path.level or not np.isfinite(path.coef).all():
        raise DataError("The columns are too nearly collinear for an exact path. Use penalized.")
    return np.array(levels), np.array(coefs)
