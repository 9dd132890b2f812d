"""The best of all subsets of a fit's terms."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import lapack

from medmodels.errors import DataError, checked_options, whole
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Results
from medmodels.selection._bounds import best_subsets
from medmodels.selection.criteria import BY_SIZE, Judge
from medmodels.selection.outcome import Selection, fields_of
from medmodels.selection.plots import subset_plot
from medmodels.selection.space import Space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BOUNDED = 40  # terms in a branch and bound
_BUDGETS, _ENDLESS = (3_000_000, 1_000_000, 1_000_000), 2**62  # nodes, of about a microsecond
MAX_FITS = 100_000
MAX_WORK = 5e11  # fits x rows x (columns + 10)^2, which is some minutes


@checked_options
def best_subset(
    fit: Results,
    *,
    criterion: str | None = None,
    keep: Any = None,
    max_terms: int | None = None,
    n_best: int | None = None,
    folds: Any = None,
    seed: int | np.random.Generator | None = None,
) -> SubsetSelection:
    """Rank the subsets of a fit's terms, all on its rows and its scale.

    A factor is one term, and an interaction comes only with its margins.

    Parameters
    ----------
    fit : Results
        The full model, from `lm`, `glm`, `gee`, `lmer`, `coxph`, `clogit` or `partial_linear`.
    criterion : str, optional
        "aic", "bic", "ric", "cp", "qic", "qicu", "gcp", "press", "caic" or "cv", as the model has
        them. By default QIC for a fit with robust errors, Cp for a quasi family, and otherwise AIC.
    keep : str or list of str, optional
        Terms that every model has, or a one-sided formula of them. Their margins are kept too.
    max_terms : int, optional
        The most terms that a model may have besides those.
    n_best : int, optional
        How many models to list for each number of coefficients. By default all, or 5 where branch
        and bound spares a linear model from fitting them all. That passes over any model that so
        many smaller ones beat.
    folds : int, str or array_like, optional
        For "cv": how many, by default 10; or a column with each row's. A subject's rows share one.
    seed : int or numpy.random.Generator, optional
        Makes random folds repeatable.

    Returns
    -------
    SubsetSelection

    Raises
    ------
    DataError
        At once, for a search past 40 terms by branch and bound, or 100,000 fits otherwise.

    Examples
    --------
    >>> import medmodels as mm
    >>> full = mm.lm("bwt ~ age + lwt + factor(race) + smoke + ht", mm.datasets.load("birthwt"))
    >>> found = mm.best_subset(full, criterion="bic")
    >>> found.table.head(3).round(2)
                                 terms  df      BIC  delta
    0  lwt + factor(race) + smoke + ht   6  3027.03   0.00
    1       lwt + factor(race) + smoke   5  3028.27   1.24
    2             factor(race) + smoke   4  3028.43   1.40
    >>> found.fit.formula
    'bwt ~ lwt + factor(race) + smoke + ht'
    """
    with SERIAL_BLAS:
        space = Space(fit, keep)
        judge, n_free = Judge(space, criterion, folds, seed), int((~space.kept).sum())
        if judge.name == "score":
            raise DataError("Score tests compare nested models only. Use step(criterion='score').")
        most = n_free if max_terms is None else min(whole("max_terms", max_terms, 1), n_free)
        n_best = None if n_best is None else whole("n_best", n_best, 1, MAX_FITS)
        is_linear = space.candidates.least_squares and judge.name in BY_SIZE
        if is_linear and n_free <= MAX_BOUNDED:
            models, sizes, values, is_whole = _best_by_bounds(judge, n_best or 5, most)
            search = f"branch and bound over {n_free} terms" + ", for the leaders" * (not is_whole)
        else:
            models = _all_models(space, most, len(judge.folds or " "))
            sizes, values = space.columns(models).sum(axis=1), judge(models)
            search = f"all {len(models):,} subsets of {n_free} terms"
    if np.isnan(values).all():
        raise DataError(str(judge.warnings[0]))
    order = np.lexsort((sizes, values))
    if n_best:
        by_size = order[np.argsort(sizes[order], kind="stable")]
        places = np.arange(len(order)) - sizes[by_size].searchsorted(sizes[by_size])
        order = order[np.isin(order, by_size[places < n_best])]
    models, values = models[order], values[order]
    search += f", up to {most} at a time" * (most < n_free)
    return SubsetSelection(
        **fields_of(space, models[0], {"Search": search, **judge.facts}),
        warnings=tuple(judge.warnings),
        _columns={
            "terms": [space.text(model) for model in models],
            "df": sizes[order],
            judge.label: values,
            "delta": values - values[0],
        },
        _models=models,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SubsetSelection(Selection):
    """Subsets of terms, best first. See `Selection` for its attributes.

    The table has each model's ``terms``, its number of coefficients as ``df``, the criterion, and
    that less the best as ``delta``.
    """

    _title = "Best subsets"

    _models: Mask

    @checked_options
    def plot(self, n: int = 20, ax: Axes | None = None) -> Axes:
        """Mark the terms of the leading models, a line each.

        Parameters
        ----------
        n : int
            How many.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lm("bwt ~ age + lwt + smoke", mm.datasets.load("birthwt"))
        >>> mm.best_subset(fit).plot().get_ylabel()
        'AIC'
        """
        label, values = list(self._columns.items())[2]
        return subset_plot(self._models[: whole("n", n, 1)], self._labels, values[:n], label, ax)

    @property
    def _shown(self) -> Sequence[int]:
        return range(min(len(self._models), 10))


def _best_by_bounds(judge: Judge, n_best: int, most: int) -> tuple[Mask, Indices, Floats, bool]:
    """Where many terms matter alike, the best of every size are too hard to find. The search is
    then for those that beat the last of the leaders so far.
    """
    space, loose = judge.space, ~judge.space.columns(judge.space.kept)
    loss = space.candidates.least_squares
    assert loss
    every_size, bars = (~loose).sum() + np.arange(loose.sum() + 1), None

    def values_at(sums: Floats, sizes: Indices) -> Floats:
        return np.asarray(judge.by_size(*space.candidates.likelihood_at(sums), sizes))

    for budget in (*_BUDGETS, _ENDLESS):
        models, sums, is_done = bounded_search(space, n_best, most, bars, budget)
        sizes = space.columns(models).sum(axis=1)
        values = values_at(sums, sizes)
        if is_done:
            break
        if len(values) >= n_best:
            bars, factor = np.full(len(every_size), loss.least), 1e10
            while factor > 1 + 1e-9:  # bisect for the sums of squares that tie with that leader
                is_under = values_at(bars, every_size) <= np.sort(values)[n_best - 1]
                bars, factor = bars * np.where(is_under, factor, 1 / factor), factor**0.5
            bars = bars * (1 + 1e-7)
    return models, sizes, values, bars is None


def bounded_search(
    space: Space, n_best: int, most: int, bars: Floats | None = None, budget: int = _ENDLESS
) -> tuple[Mask, Floats, bool]:
    """A linear model's best subsets of each size, their sums of squares, and whether it ended."""
    loss, free = space.candidates.least_squares, ~space.kept
    assert loss
    # The columns are orthonormal in the metric of the loss, so the Gram matrix is not needed again.
    total, loose = space.candidates.weights.sum(), ~space.columns(space.kept)
    roots = lapack.dtrtri(space.loadings)[0][loose]
    target = np.linalg.solve(space.whitening, loss.centre) * total**0.5
    axes, triangle = np.linalg.qr(roots.T)
    bounds = np.append(0, np.bincount(space.owners)[: len(free)][free].cumsum())
    bits = np.uint64(1) << np.arange(free.sum(), dtype=np.uint64)
    above, rss = bits @ space.needs[free][:, free], loss.least
    limits = n_best, most, np.full(len(roots) + 1, np.inf) if bars is None else bars, budget
    sets, sums, is_done = best_subsets(triangle.T, target @ axes, rss, bounds, above, *limits)
    models = np.ones((len(sets), len(free)), dtype=bool)
    models[:, free] = sets[:, None] & bits
    return models, sums, is_done


def _all_models(space: Space, most: int, fits_each: int) -> Mask:
    free, models = np.flatnonzero(~space.kept), space.kept[None]
    work = fits_each * (len(space.owners) + 10) ** 2 * space.candidates.frame.rows.n_used
    limit = max(int(min(MAX_FITS / fits_each, MAX_WORK / work)), 2)
    bound, counts = sum(math.comb(len(free), k) for k in range(most + 1)), np.zeros(1, dtype=int)
    is_flat = space.needs[free][:, free].sum() == len(free)
    for term in free[np.argsort(space.needs[free].sum(axis=1), kind="stable")]:
        margins = space.needs[term] & (np.arange(len(space.kept)) != term)
        fitting = models[:, margins].all(axis=1) & (counts < most)
        if (bound if is_flat else len(models) + fitting.sum()) > limit:
            size = f"{bound:,}" if bound < 1e15 else f"about 10^{len(str(bound)) - 1}"
            raise DataError(
                f"{len(free)} terms make {'' if is_flat else 'up to '}{size} subsets, past the "
                f"limit of {limit:,} for this fit and criterion. (A linear model may have "
                f"{MAX_BOUNDED} terms under AIC, BIC, RIC or Cp.) Use keep= or max_terms=, or step "
                "or penalized."
            )
        grown = models[fitting]
        grown[:, term] = True
        models, counts = np.vstack([models, grown]), np.append(counts, counts[fitting] + 1)
    return models
