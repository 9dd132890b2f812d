"""A penalised path, and the choice of a point on it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import ConvergenceWarning, DataError, ModelWarning, checked_options, choose
from medmodels.numerics.arrays import Floats, as_numbers
from medmodels.numerics.replicates import replicate_all
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Candidates, Facts, Results
from medmodels.selection.criteria import check_has_variance, read_criterion
from medmodels.selection.folds import Folds
from medmodels.selection.layout import Layout
from medmodels.selection.outcome import Selection, fields_of
from medmodels.selection.penalties import Penalty, Tracer
from medmodels.selection.plots import path_plot
from medmodels.selection.shrunk import PenalizedResults, fit_at
from medmodels.selection.space import Space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {"bic1": "BIC1", "bic2": "BIC2", "gcv": "GCV", "cv": "CV", "cv1se": "CV"}
MAX_LAMBDAS = 10_000


@checked_options
def penalized(
    fit: Results,
    *,
    penalty: str = "lasso",
    criterion: str | None = None,
    keep: Any = None,
    lambdas: Any = None,
    shape: float | None = None,
    df: str = "count",
    folds: Any = None,
    seed: int | np.random.Generator | None = None,
) -> PenalizedPath:
    """Shrink a fit's terms along a path of penalties, and choose a point on it.

    A factor enters whole, and an interaction with its margins. The penalty is on standardised
    columns, and the lasso's on glmnet's scale. Correlations and variances stay at those of the full
    fit.

    Parameters
    ----------
    fit, keep, folds, seed
        As in `best_subset`. The intercept and the terms of `keep` are not penalised.
    penalty : {"lasso", "scad", "mcp", "ridge", "bridge"}
    criterion : {"bic1", "bic2", "gcv", "cv", "cv1se"}, optional
        BIC whose sample size is the subjects (the default; the events of a Cox model) or the rows;
        generalised cross-validation; cross-validation by subject; or the largest penalty that is
        within a standard error of the best by that.
    lambdas : float or array_like, optional
        By default 100 or more, falling from where every term is out.
    shape : float, optional
        SCAD's a (3.7), MCP's a (3), or the power of the bridge (0.5).
    df : {"count", "trace"}
        The degrees of freedom. By default a column that is in counts as one, unless the penalty is
        convex there, as the ridge is. Dziak and Li's trace charges little for a small coefficient,
        and so lets in more noise.

    Returns
    -------
    PenalizedPath

    References
    ----------
    Fan and Li (2001), JASA 96, 1348-1360. Dziak and Li (2007), in Quantitative Medical Data
    Analysis Using Mathematical Tools and Statistical Techniques.

    Examples
    --------
    >>> import medmodels as mm
    >>> full = mm.lm("bwt ~ age + lwt + smoke + ptl + ht + ui", mm.datasets.load("birthwt"))
    >>> path = mm.penalized(full, penalty="scad")
    >>> path.fit.params.round(1)
    Intercept    2577.1
    age             0.0
    lwt             4.5
    smoke        -242.1
    ptl             0.0
    ht           -649.1
    ui           -549.9
    dtype: float64
    """
    own = Penalty.read(penalty, shape)
    with SERIAL_BLAS:
        space = Space(fit, keep)
        check_has_variance(space)
        candidates, layout = space.candidates, Layout.of(space)
        name = read_criterion(criterion, _NAMES, candidates.tunings)
        if folds is not None and not name.startswith("cv"):
            raise DataError("folds= is for criterion='cv' or 'cv1se'.")
        splits = Folds(space, folds, seed) if name.startswith("cv") else None
        tracer = Tracer.of(layout, own, candidates.loss)
        wanted = tracer.grid() if lambdas is None else _read_lambdas(lambdas)
        coefs, values, dfs = tracer.follow(wanted, choose("df", df, ("count", "trace")))
        levels, warnings = wanted[: len(dfs)], _check_reach(wanted, len(dfs))
        deviances = -2 * values
        if candidates.loss.is_quadratic or not values.any():  # where they cancel, or do not exist
            deviances = candidates.loss.deviances(coefs @ layout.to_working.T)
        models = layout.models(coefs)
        columns: dict[str, Any] = {
            "lambda": levels,
            "n_terms": models.sum(axis=1),
            "df": dfs,
            "deviance": deviances,
        }
        if splits:
            columns |= _cross_validate(layout, own, splits, levels)
        else:
            columns[_NAMES[name]] = _criterion(name, candidates, deviances, dfs)
        best = _best(columns[_NAMES[name]], columns["CV_se"] if name == "cv1se" else None)
        rule = (
            _NAMES[name] + (f", {splits}" if splits else "") + ", one-SE rule" * (name == "cv1se")
        )
        facts = {"Penalty": str(own), "Lambda": f"{levels[best]:.5g}"}
        facts["Lambda"] += f", by {rule}" * (len(wanted) > 1)
        bends = tracer.bends(coefs[best], levels[best])
        chosen = fit_at(layout, coefs[best], bends, dfs[best], facts)
    return PenalizedPath(
        **path_fields(layout, coefs, best, facts, chosen), warnings=warnings, _columns=columns
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PenalizedPath(Selection):
    """Penalised fits for falling lambdas. See `Selection` for its other attributes.

    The table has each ``lambda``, its ``n_terms``, its effective ``df``, its ``deviance``, and the
    criterion.

    Attributes
    ----------
    path : DataFrame
        The coefficients, with a row for each lambda.
    best_lambda : float
        The chosen one.
    fit : PenalizedResults
        The fit there.
    """

    _title = "Penalised path"

    _coefs: Floats
    _spreads: Floats
    _best: int
    _fit: PenalizedResults

    @property
    def fit(self) -> PenalizedResults:
        return self._fit

    @property
    def best_lambda(self) -> float:
        return float(self._columns["lambda"][self._best])

    @property
    def path(self) -> pd.DataFrame:
        index = pd.Index(self._columns["lambda"], name="lambda", copy=True)
        return pd.DataFrame(self._coefs, index, self._full._frame.design.names, copy=True)

    def plot(self) -> list[Axes]:
        """Draw the coefficients per standard deviation, and the criterion, against lambda.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lm("bwt ~ age + lwt + smoke", mm.datasets.load("birthwt"))
        >>> [ax.get_ylabel() for ax in mm.penalized(fit).plot()]
        ['Coefficient per SD', 'BIC1']
        """
        label = next(
            name
            for name, values in reversed(self._columns.items())
            if name != "CV_se" and np.isfinite(values).any()
        )
        paths = (self.path * self._spreads).loc[:, self._spreads > 0]
        values, errors = self._columns[label], self._columns.get("CV_se")
        return path_plot(paths, values, errors, label, self._best)

    @property
    def _shown(self) -> Sequence[int]:
        """The ends, the choice, and a few of the points where the number of terms changes."""
        counts = self._columns["n_terms"]
        changes = np.flatnonzero(np.diff(counts)) + 1
        return sorted(
            {0, self._best, len(counts) - 1, *changes[:: len(changes) // 15 + 1].tolist()}
        )


def path_fields(
    layout: Layout, coefs: Floats, best: int, facts: Facts, chosen: PenalizedResults
) -> dict[str, Any]:
    space, spreads = layout.space, np.zeros(len(layout.to_design))
    spreads[space.present] = np.linalg.norm(space.loadings[space.design.intercept :], axis=0)
    return fields_of(space, layout.models(coefs[best]), facts) | {
        "_coefs": np.where(space.present, coefs @ layout.to_design.T, np.nan),
        "_spreads": spreads,
        "_best": best,
        "_fit": chosen,
    }


def _read_lambdas(given: Any) -> Floats:
    values = as_numbers("lambdas", given).ravel()
    if not (0 < len(values) <= MAX_LAMBDAS and np.isfinite(values).all() and values.min() >= 0):
        raise DataError(f"lambdas must be from 1 to {MAX_LAMBDAS:,} finite numbers, none negative.")
    return np.unique(values)[::-1].copy()


def _check_reach(wanted: Floats, n_found: int) -> tuple[ModelWarning, ...]:
    if n_found == len(wanted):
        return ()
    problem = (
        f"No finite solution was found at lambda = {wanted[n_found]:.4g}, as happens when the data "
        "are separated and the penalty levels off, or a mean reaches the edge of its range."
    )
    if not n_found:
        raise DataError(problem)
    return (ConvergenceWarning(f"The path stops early. {problem}"),)


def _criterion(name: str, candidates: Candidates, deviances: Floats, dfs: Floats) -> Floats:
    n = candidates.n_rows
    if name == "gcv":
        return np.asarray(deviances / n / (1 - dfs / n) ** 2)
    misfit = np.log(deviances / n) if candidates.is_normal else deviances / (n * candidates.scale)
    return np.asarray(misfit + dfs * np.log(candidates.n_subjects if name == "bic1" else n) / n)


def _cross_validate(
    layout: Layout, penalty: Penalty, folds: Folds, levels: Floats
) -> dict[str, Floats]:
    """The held-out deviance per unit of weight, and its standard error between the folds."""
    shares = folds.shares

    def held_out(fold: int) -> Floats:
        rest, held = folds.split(fold)
        with layout.space.candidates.lock:
            coefs = Tracer.of(layout, penalty, rest, 1 - shares[fold]).follow(levels, None).coefs
            losses = held(coefs @ layout.to_working.T)
        return np.append(losses, np.full(len(levels) - len(coefs), np.nan))

    losses = np.array(replicate_all(held_out, range(len(folds)), "Folds"))
    losses /= shares[:, None] * layout.space.candidates.weights.sum()
    with np.errstate(invalid="ignore", over="ignore"):  # a held-out deviance can be infinite
        means = shares @ losses
        return {"CV": means, "CV_se": np.sqrt(shares @ (losses - means) ** 2 / (len(folds) - 1))}


def _best(values: Floats, errors: Floats | None) -> int:
    """Among points that tie, the one with the largest penalty."""
    if not np.isfinite(values).any():
        raise DataError("The criterion has no finite value on the path. Try fewer terms.")
    least = int(np.nanargmin(values))
    margin = 1e-10 * abs(values[least]) if errors is None else errors[least]
    return int(np.argmax(values <= values[least] + margin))
