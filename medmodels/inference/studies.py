"""Simulation studies of bias, coverage and power."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, flag, listing, whole
from medmodels.inference.bootstraps import MAX_REPLICATES
from medmodels.inference.failures import (
    Levels,
    check_converged,
    check_levels,
    count_failures,
    describe_failures,
    levels_of,
)
from medmodels.numerics.arrays import Floats, as_numbers
from medmodels.numerics.replicates import Failure, Streams, replicate, run_here
from medmodels.results import FitTable, Reference, Results, Summary
from medmodels.results.summary import PrintsSummary

_COLUMNS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
_Analyses = Mapping[Any, Callable[[Any], Any]]
_Found = tuple[list[Any], Floats, Levels]  # the terms, a row of the columns for each, the factors


@checked_options
def simulation(
    generate: Callable[[np.random.Generator], Any],
    fit: Callable[[Any], Any] | _Analyses,
    n: int = 1000,
    *,
    truth: Any = None,
    alpha: float = 0.05,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
) -> Simulation:
    """Analyse many simulated data sets, and report bias, coverage and power.

    Parameters
    ----------
    generate : callable
        Takes a NumPy generator, and gives a data set. It must draw from nothing else.
    fit : callable, or dict of them by name
        Takes a data set, and gives a fit; a Series or dict of estimates; or a frame by term with
        any of ``estimate``, ``std_error``, ``conf_low``, ``conf_high`` and ``p_value``. Limits and
        p-values that it lacks are taken from the normal. A `DataError`, or a fit that has not
        converged, counts as a failure.
    n : int
        The number of data sets.
    truth : dict or Series, optional
        The true values of some terms. Only those are then reported.
    alpha : float
        The size of the tests, and one minus the level of the intervals.
    seed, progress
        As in `bootstrap`.

    Returns
    -------
    Simulation

    References
    ----------
    Morris, White and Crowther (2019), Statistics in Medicine 38, 2074-2102.

    Examples
    --------
    >>> import medmodels as mm
    >>> def trial(rng):
    ...     arm = rng.integers(2, size=100)
    ...     return {"arm": arm, "y": 0.5 * arm + rng.normal(size=100)}
    >>> study = mm.simulation(trial, lambda d: mm.lm("y ~ arm", d), 200, truth={"arm": 0.5}, seed=1)
    >>> study.table[["bias", "coverage", "power", "power_mcse"]].round(2)
          bias  coverage  power  power_mcse
    term
    arm  -0.02      0.95    0.7        0.03
    """
    analyses = dict(fit) if isinstance(fit, Mapping) else {"": fit}
    if not (analyses and all(map(callable, [generate, *analyses.values()]))):
        raise DataError("generate must be a function, and fit a function or a dict of them.")
    if not (truth is None or hasattr(truth, "keys")):
        raise DataError("truth must be a dict of terms and their values.")
    known = {} if truth is None else dict(truth)
    values = pd.Series(
        as_numbers("truth", list(known.values())), pd.Index(list(known), dtype=object)
    )
    Reference().critical(alpha)
    job = partial(_replicate, generate, analyses, alpha, Streams.of(seed))
    found = replicate(
        job, range(whole("n", n, 2, MAX_REPLICATES)), "Simulating", flag("progress", progress)
    )
    by_method = {
        name: _alike([own if isinstance(own, Failure) else own[j] for own in found])
        for j, name in enumerate(analyses)
    }
    failures = pd.concat({k: count_failures(own) for k, own in by_method.items()}, names=["method"])
    parts = [
        (k, j, *own[:2])
        for k, runs in by_method.items()
        for j, own in enumerate(runs)
        if not isinstance(own, Failure)
    ]
    if not parts:
        raise DataError(
            f"No replicate could be fitted. {describe_failures(failures.droplevel(0))[0]}"
        )
    keys = [(name, number, term) for name, number, terms, _ in parts for term in terms]
    estimates = pd.DataFrame(keys, columns=["method", "replicate", "term"])
    estimates[_COLUMNS] = np.vstack([numbers for *_, numbers in parts])
    terms = estimates["term"].unique().tolist()
    if unknown := [term for term in known if term not in terms]:
        raise DataError(f"truth names {listing(unknown)}, but there are {listing(terms, 20)}.")
    return Simulation(n, alpha, estimates, failures, values)


def _replicate(
    generate: Callable[[np.random.Generator], Any],
    analyses: _Analyses,
    alpha: float,
    streams: Streams,
    number: int,
) -> list[_Found | Failure]:
    data = generate(streams(number))
    fresh = deepcopy if len(analyses) > 1 else copy  # one method may recode the data in place
    return run_here(lambda own: _read(own(fresh(data)), alpha), list(analyses.values()))


def _alike(runs: list[_Found | Failure]) -> list[_Found | Failure]:
    """A run fails if a factor has another reference than where it has the most levels."""
    factors = sorted(
        {f for own in runs if not isinstance(own, Failure) for f in own[2]}, key=lambda f: len(f[1])
    )
    fullest = tuple(dict(factors).items())

    def checked(own: _Found | Failure) -> _Found | Failure:
        if not isinstance(own, Failure):
            check_levels(own[2], fullest)
        return own

    return run_here(checked, runs)


def _read(result: Any, alpha: float) -> _Found:
    check_converged(result)
    if isinstance(result, Results):
        columns = result._wald(alpha)
        return (
            result._frame.design.names,
            np.column_stack([columns[k] for k in _COLUMNS]),
            levels_of(result),
        )
    if isinstance(result, Mapping | pd.Series):
        result = pd.DataFrame({"estimate": pd.Series(result)})
    if not isinstance(result, pd.DataFrame) or result.columns.intersection(_COLUMNS).empty:
        raise TypeError(
            f"fit must return a fit, a Series or a frame with some of {listing(_COLUMNS)}."
        )
    numbers = {k: np.asarray(result[k], dtype=np.float64) for k in _COLUMNS if k in result}
    lacking = np.full(len(result), np.nan)
    with np.errstate(all="ignore"):
        normal = Reference().table(
            numbers.get("estimate", lacking), numbers.get("std_error", lacking), alpha
        )
    terms = result.get("term", result.index)
    return list(terms), np.column_stack([numbers.get(k, normal[k]) for k in _COLUMNS]), ()


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(PrintsSummary):
    """How some analyses did on simulated data. It prints as its summary.

    Attributes
    ----------
    table : DataFrame
        By method and term: the ``truth``, the replicates ``n`` with a result, the estimates'
        ``mean``, ``bias``, ``sd`` and ``rmse``, the root of the mean squared ``std_error``, the
        ``coverage``, and the ``power``, which is the share of tests that reject. Each ``_mcse`` is
        a Monte Carlo error.
    estimates : DataFrame
        A row for each method, replicate and term.
    failures : Series
        The replicates that gave no result, by method and cause.
    """

    n: int
    alpha: float
    _estimates: pd.DataFrame
    _failures: pd.Series[int]
    _truth: pd.Series[float]

    @property
    def estimates(self) -> pd.DataFrame:
        return self._estimates.copy()

    @property
    def failures(self) -> pd.Series[int]:
        return self._failures.copy()

    @property
    def table(self) -> pd.DataFrame:
        is_alone = self._estimates["method"].eq("").all()
        return FitTable(self._table.droplevel(0) if is_alone else self._table, copy=True)

    def summary(self) -> Summary:
        """The main columns of the `table`, with Monte Carlo errors in brackets.

        Examples
        --------
        >>> import medmodels as mm
        >>> def mean(sample):
        ...     return mm.lm("y ~ 1", {"y": sample})
        >>> truth = {"Intercept": 1}
        >>> print(mm.simulation(lambda rng: rng.exponential(size=20), mean, truth=truth, seed=1))
        Simulation study
        <BLANKLINE>
        Replicates: 1000
        Level:      95%
        <BLANKLINE>
                   Truth            Bias             SD     SE      Coverage          Power
        Intercept      1  -0.003 (0.007)  0.224 (0.005)  0.227  91.9% (0.9%)  100.0% (0.0%)
        """

        def cell(value: float, error: float, pattern: str) -> str:
            return (
                ""
                if np.isnan(value)
                else f"{value:{pattern}}" + f" ({error:{pattern}})" * bool(error >= 0)
            )

        table = [["", "Truth", "Bias", "SD", "SE", "Coverage", "Power"]]
        for names, row in zip(self._table.index, self._table.to_dict("records"), strict=True):
            digits = (
                f".{max(2 - int(np.floor(np.log10(row['sd']))), 0)}f" if row["sd"] > 0 else ".3g"
            )
            patterns = {
                "truth": "g",
                "bias": digits,
                "sd": digits,
                "std_error": digits,
                "coverage": ".1%",
                "power": ".1%",
            }
            cells = (cell(row[k], row.get(f"{k}_mcse", np.nan), own) for k, own in patterns.items())
            table.append([": ".join(str(name) for name in names if name != ""), *cells])
        setup = {"Replicates": str(self.n), "Level": f"{100 * (1 - self.alpha):g}%"}
        notes = [
            f"{method}: {line}".removeprefix(": ")
            for method, own in self._failures.groupby(level=0, sort=False)
            for line in describe_failures(own.droplevel(0))
        ]
        if self.alpha != 0.05:
            setup["Level"] += ", but limits that fit returns in a frame are taken as they are"
        fitted = self._estimates.groupby("method")["replicate"].nunique()
        notes += [
            f"{method}: {term} has a result in only {n} replicates.".removeprefix(": ")
            for (method, term), n in zip(self._table.index, self._table["n"], strict=True)
            if n < fitted[method]
        ]
        return Summary("Simulation study", setup, table, {}, notes)

    @cached_property
    def _table(self) -> pd.DataFrame:
        rows = self._estimates
        rows = rows[rows["term"].isin(self._truth.index)] if len(self._truth) else rows
        truth, tested = rows["term"].map(self._truth).astype(np.float64), rows["p_value"].notna()
        errors, has_limits = (
            rows["estimate"] - truth,
            (rows["conf_high"] - rows["conf_low"] + truth).notna(),
        )
        parts = rows[["method", "term"]].assign(
            truth=truth,
            mean=rows["estimate"],
            bias=errors,
            rmse=errors**2,
            std_error=rows["std_error"] ** 2,
            coverage=(1.0 * truth.between(rows["conf_low"], rows["conf_high"])).where(has_limits),
            power=(1.0 * (rows["p_value"] < self.alpha)).where(tested),
        )
        groups = parts.groupby(["method", "term"], sort=False)
        table, counts, sds = groups.mean(), groups.count(), groups.std()
        table[["rmse", "std_error"]] **= 0.5
        table.insert(1, "n", counts[["mean", "power"]].max(axis=1))
        table.insert(4, "sd", sds["mean"])
        mcse = {
            "bias": sds["bias"] / counts["bias"] ** 0.5,
            "sd": sds["mean"] / (2 * counts["mean"] - 2).clip(1) ** 0.5,
            "rmse": sds["rmse"] / counts["rmse"] ** 0.5 / (2 * table["rmse"]),
            **{k: (table[k] * (1 - table[k]) / counts[k]) ** 0.5 for k in ("coverage", "power")},
        }
        for name, values in mcse.items():
            table.insert(list(table).index(name) + 1, f"{name}_mcse", values)
        return table
