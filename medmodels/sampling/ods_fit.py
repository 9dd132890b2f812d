"""Regression on an outcome-dependent sample alone, by semiparametric empirical likelihood."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from medmodels.errors import checked_options, flag
from medmodels.formula import Frame, Grammar
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import Family
from medmodels.numerics.sandwich import sandwich
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call
from medmodels.sampling.checks import check_auxiliaries
from medmodels.sampling.law import read_law, sampling_family
from medmodels.sampling.maximum import Likelihood
from medmodels.sampling.ods_results import ODSResults
from medmodels.sampling.sample_results import sample_fields
from medmodels.sampling.samples import EmpiricalLikelihood, Samples, read_samples
from medmodels.sampling.strata import auxiliary_columns
from medmodels.sampling.subjects import Subjects, working_coordinates


@checked_options
def ods(
    formula: str,
    data: Any,
    *,
    srs: Any,
    cutpoints: Any = None,
    auxiliary: Any = None,
    family: Any = "gaussian",
    link: str | None = None,
    safeguards: bool = True,
    subset: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> ODSResults:
    """Fit a regression to a random sample that was supplemented on the outcome.

    Nothing need be known of the subjects who were not sampled. If their outcomes are, `twophase`
    is more precise.

    Parameters
    ----------
    formula : str
        An R formula.
    data : DataFrame, dict of arrays, or Polars or Arrow table
        The sampled subjects.
    srs : str or array_like of bool
        True for the rows of the simple random sample, whatever their outcome, and false for the
        supplements: a column name, an expression such as ``"sample == 'srs'"``, or a vector.
    cutpoints : array_like, optional
        For a Gaussian or Poisson outcome, the upper ends of all its intervals but the last. Each
        supplement is a random sample of one interval. Other outcomes are sampled by category.
    auxiliary : str, list of str or array_like, optional
        Discrete variables within whose levels the samples were drawn. Given the model's
        covariates, they must say nothing more of the outcome.
    family, link
        As in `twophase`.
    safeguards : bool
        Refuse supplements that plainly do not match the cut points, and an auxiliary that plainly
        belongs in the model. It changes no estimate.
    subset, offset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    ODSResults

    References
    ----------
    Zhou and You (2007), Semiparametric methods for data from an outcome-dependent sampling scheme.

    Examples
    --------
    >>> import medmodels as mm
    >>> wilms = mm.datasets.load("nwtco").query("`in.subcohort` or rel == 1")
    >>> fit = mm.ods("rel ~ factor(histol)", wilms, srs="in.subcohort", family="binomial")
    >>> fit.params.round(3).tolist()
    [-2.249, 1.68]
    """
    call = Call.of(ods, locals())
    flag("safeguards", safeguards)
    found = sampling_family(family, link)
    grammar = Grammar(
        "ods", frozenset(["offset"]), ("srs",), ("auxiliary",), baseline=found.name == "ordinal"
    )
    return fit_ods(call, call.frame(grammar), found)


def fit_ods(call: Call, frame: Frame, family: Family) -> ODSResults:
    with SERIAL_BLAS:  # its products are all small
        law, response = read_law(frame, family, call.options["cutpoints"])
        outcome, counts = response.outcome, response.counts
        z, coordinates = working_coordinates(frame, law, np.arange(len(counts)))
        subjects = Subjects(law, z, outcome.y, law.intervals(outcome.y), outcome.offset, counts)
        samples = read_samples(frame, subjects)

        start = _start(subjects, samples)
        empirical = EmpiricalLikelihood(subjects, samples)
        fit = empirical.likelihood.maximise(start)
        cov = sandwich(fit.bread, empirical.score_variance())
        is_tested = frame.options["safeguards"] and fit.solution.converged and samples.sizes.any()
        cautions = check_auxiliaries(
            auxiliary_columns(frame, slice(None)) if is_tested else {},
            partial(empirical.statistics, fit.solution.coef),
            frame.response_name,
        )
    return ODSResults(
        **sample_fields(call, frame, law, response, coordinates, fit, cov),
        _cautions=tuple(cautions),
        _subjects=subjects,
        _samples=samples,
        _totals=empirical.selection.totals,
        _bread=fit.bread,
        llf=fit.value,
    )


def _start(subjects: Subjects, samples: Samples) -> Floats:
    """The weighted fit, for the intervals' probabilities that the random sample suggests."""
    shares = samples.rough_shares()
    rows, weights = np.arange(len(subjects.y)), samples.weights(subjects, shares)
    coef = subjects.guess(rows, weights, subjects.z.shape[1])
    if subjects.law.family.name != "gaussian":
        order = subjects.by_interval(rows)
        weighted = Likelihood([subjects.likelihood(order, weights[order])], float(weights.sum()))
        solution = weighted.maximise(coef).solution
        coef = solution.coef if solution.converged else coef
    return np.append(coef, samples.start(shares))
