"""The precision that an outcome-dependent design can expect, before any exposure is measured.

The planner builds the study that a design gives on average: an exemplary population, whose rows
have as their frequencies the expected numbers sampled (O'Brien, 1986). The standard errors of one
fit to it are the design's large-sample ones.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from medmodels.errors import DataError, checked_options, choose, listing, positive
from medmodels.formula import Frame, Grammar, model_frame
from medmodels.formula.values import logical
from medmodels.numerics.arrays import Floats
from medmodels.results import Call, FitTable, Reference
from medmodels.sampling.drawing import read_sizes
from medmodels.sampling.law import interval_labels, read_cutpoints, sampling_family
from medmodels.sampling.ods_fit import fit_ods, ods
from medmodels.sampling.sample_results import SampleResults
from medmodels.sampling.twophase_fit import fit_twophase

_POPULATION = 20_000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fill the unit interval more evenly than any others'
_NODE = 100  # rows of the pilot
_KEYS = ("n_srs", "n_supplement", "cutpoints")


@checked_options
def ods_plan(
    formula: str,
    pilot: Any,
    *,
    term: str,
    designs: Mapping[str, Mapping[str, Any]] | list[Mapping[str, Any]],
    effect: float | None = None,
    family: Any = "gaussian",
    link: str | None = None,
    method: str = "ods",
    cohort_size: int | None = None,
    phase2: str | list[str] | None = None,
    alpha: float = 0.05,
    env: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Compare allocations and cut points by the standard error and power that they would give.

    Parameters
    ----------
    formula : str
        The model that will be fitted.
    pilot : DataFrame, dict of arrays, or Polars or Arrow table
        Complete rows that are typical of the population: an earlier study, or simulated ones. They
        supply the covariates, and their ordinary fit supplies the true parameters.
    term : str
        The coefficient of interest.
    designs : dict or list
        Each design, under a name if you like, is a dict of `ods_sample`'s ``n_srs``,
        ``n_supplement`` and ``cutpoints``.
    effect : float, optional
        The true value of `term`, in place of the pilot's. The mean linear predictor stays as it is.
    family, link
        As in `twophase`.
    method : {"ods", "estimated", "ml", "weighted"}
        The analysis: `ods`, or a method of `twophase`.
    cohort_size : int, optional
        The subjects to draw from. `twophase` needs it; for `ods` it is by default unlimited.
    phase2 : str or list of str, optional
        The costly columns, which `twophase` needs.
    alpha : float
        The size of the two-sided Wald test.
    env : dict, optional
        As in `lm`.

    Returns
    -------
    DataFrame
        A row for each design: the number measured ``n``, ``std_error`` and ``power``; the same for
        a simple random sample of ``n`` that is analysed by itself; and the ratio of the variances,
        ``efficiency``. A design with an efficiency of 2 is worth a random sample twice its size.

    Examples
    --------
    >>> import medmodels as mm
    >>> designs = {
    ...     "few cases": {"n_srs": 350, "n_supplement": [0, 50]},
    ...     "many cases": {"n_srs": 250, "n_supplement": [0, 150]},
    ... }
    >>> wilms = mm.datasets.load("nwtco")
    >>> mm.ods_plan("rel ~ age", wilms, term="age", designs=designs, family="binomial").round(3)
                  n  std_error  power  srs_std_error  srs_power  efficiency
    design
    few cases   400      0.003  0.809          0.004      0.654       1.444
    many cases  400      0.003  0.876          0.004      0.654       1.747
    """
    is_twophase = choose("method", method, ("ods", "estimated", "ml", "weighted")) != "ods"
    if is_twophase and (cohort_size is None or phase2 is None):
        raise DataError(f"method={method!r} needs cohort_size= and phase2=.")
    cohort = np.inf if cohort_size is None else positive("cohort_size", cohort_size)
    critical, found = Reference().critical(alpha), sampling_family(family, link)
    if not isinstance(designs, Mapping | list | tuple):
        raise DataError("designs must be a list of designs, or a dict of them by name.")
    named = designs if isinstance(designs, Mapping) else dict(enumerate(designs))
    options = dict.fromkeys(["subset", "offset", "auxiliary", "cutpoints", "bandwidth"])
    options |= {"missing": "drop", "env": env, "srs": "srs", "method": method, "safeguards": False}
    grammar = Grammar(
        "ods_plan", frozenset(["offset"]), lists=("auxiliary",), baseline=found.name == "ordinal"
    )
    frame = model_frame(
        grammar, formula, pilot, options | ({"phase2": phase2} if is_twophase else {})
    )
    if frame.phases and not frame.phases.validated.all():
        frame = frame.repeated(np.flatnonzero(frame.phases.validated))

    if method in ("estimated", "ml") and len(frame.x) < _NODE:
        raise DataError(f"To plan for method={method!r}, the pilot needs {_NODE} complete rows.")
    # A node must hold many different rows of the pilot, not copies of a few.
    frame = replace(
        frame, options={**frame.options, "bandwidth": np.clip(_NODE / len(frame.x), 0.15, 1)}
    )
    call = Call(ods, formula, None, options)

    def error(study: Frame, cutpoints: Floats | None = None, whole: bool = False) -> float:
        own = replace(call, options=options | {"cutpoints": cutpoints})
        # The model holds here, so the sandwich would add only the roughness of the population.
        cov = (
            fit_twophase(own, study, found).cov_params()
            if whole
            else fit_ods(own, study, found).cov_naive
        )
        return float(np.sqrt(cov.to_numpy()[column, column]))

    def at_random(study: Frame) -> Frame:
        return replace(study, roles={"srs": logical(np.ones(len(study.x), dtype=bool))})

    column = frame.design.names.index(choose("term", term, frame.design.names))
    truth = fit_ods(call, at_random(frame), found)
    if not truth.converged or np.isnan(truth.bse[term]):
        raise DataError(f"The pilot has no finite fit for {term} to take as the truth.")
    if effect is not None and not np.ptp(frame.x[:, column]):
        raise DataError(f"effect= is for a covariate, not for {term}.")
    value = float(truth.params[term]) if effect is None else _finite(effect)
    population = _population(frame, truth, column, value)
    unit = error(at_random(population)) * np.sqrt(len(population.x))

    rows = []
    for name, design in named.items():
        if not isinstance(design, Mapping) or not {*_KEYS[:2]} <= design.keys() <= {*_KEYS}:
            raise DataError(f"The design {name!r} must be a dict of {listing(_KEYS)}.")
        study, cuts, n = _expected_study(population, truth, design, cohort, is_twophase)
        errors = np.array([error(study, cuts, is_twophase), unit / np.sqrt(n)])
        power = ndtr(value / errors - critical) + ndtr(-value / errors - critical)
        rows.append(
            (round(n), errors[0], power[0], errors[1], power[1], (errors[1] / errors[0]) ** 2)
        )
    columns = ["n", "std_error", "power", "srs_std_error", "srs_power", "efficiency"]
    return FitTable(rows, pd.Index(named, name="design"), columns)


def _finite(effect: Any) -> float:
    if isinstance(effect, bool) or not isinstance(effect, Real) or not np.isfinite(float(effect)):
        raise DataError(f"effect must be a number, not {effect!r}.")
    return float(effect)


def _population(frame: Frame, truth: SampleResults, column: int, effect: float) -> Frame:
    """The pilot's covariates, repeated, with outcomes at evenly spread quantiles of the model."""
    change = (frame.x[:, column] - frame.x[:, column].mean()) * (effect - truth.params.iloc[column])
    eta = truth._eta + change
    rows = np.repeat(np.lexsort((*frame.x.T, eta)), -(-_POPULATION // len(eta)))
    y = truth._law.quantiles(eta[rows], truth._own, (np.arange(len(rows)) * _GOLDEN + 0.5) % 1)
    return replace(frame.repeated(rows), response=y)


def _expected_study(
    population: Frame, truth: SampleResults, design: Mapping[str, Any], cohort: float, whole: bool
) -> tuple[Frame, Floats | None, float]:
    """Two copies of the population, with the expected frequencies; the cut points; and n.

    The copies are the validated and other rows if the `whole` cohort is analysed, and otherwise the
    random sample and the supplements.
    """
    y, law, cuts = population.response, truth._law, None
    assert isinstance(y, np.ndarray)
    if not law.is_categorical:
        cuts = read_cutpoints(design.get("cutpoints"), y, population.response_name)
        law = replace(law, cuts=cuts, labels=interval_labels(cuts))
    n_srs, sizes = read_sizes(design["n_srs"], design["n_supplement"], law.labels)
    intervals = law.intervals(y)
    members = np.bincount(intervals, minlength=law.n_intervals)
    if n_srs > cohort or (np.isinf(sizes).any() and np.isinf(cohort)):
        raise DataError(
            "The design takes more subjects than cohort_size, or all of an endless one."
        )
    if not members.all():
        absent = law.describe(int(members.argmin()), population.response_name)
        raise DataError(f"Hardly anyone would have {absent}. Merge it with its neighbour.")
    left = (cohort - n_srs) * members / len(y)
    sizes = np.where(np.isinf(sizes), left, sizes)
    for short in np.flatnonzero(sizes > left).tolist():
        raise DataError(
            f"A supplement of {sizes[short]:.0f} cannot be drawn from the {left[short]:.0f} "
            f"subjects who would be left with {law.describe(short, population.response_name)}. "
            "Check cohort_size."
        )
    random, extra = np.full(len(y), n_srs / len(y)), (sizes / members)[intervals]
    counts = np.append(
        *((random + extra, cohort / len(y) - random - extra) if whole else (random, extra))
    )
    kept = np.flatnonzero(counts > 1e-12)
    if not len(kept):
        raise DataError("A design must sample somebody.")
    study, is_first = population.repeated(kept % len(y)), kept < len(y)
    phases = study.phases and replace(study.phases, validated=is_first)
    study = replace(study, counts=counts[kept], phases=phases, roles={"srs": logical(is_first)})
    return study, design.get("cutpoints") if cuts is None else cuts, n_srs + sizes.sum()
