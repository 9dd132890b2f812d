"""Regression in a cohort whose costly covariates were measured only on a sample."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, choose, flag, listing, positive
from medmodels.formula import Frame, Grammar, Phases
from medmodels.numerics.families import Family
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call
from medmodels.sampling.checks import check_auxiliaries, weighted_statistics
from medmodels.sampling.cohort import build_cohort
from medmodels.sampling.estimators import Weighted, borrow, find_pilot
from medmodels.sampling.law import read_law, sampling_family
from medmodels.sampling.sample_results import sample_fields
from medmodels.sampling.smoothing import Smooth
from medmodels.sampling.strata import auxiliary_columns
from medmodels.sampling.subjects import Coordinates, working_coordinates
from medmodels.sampling.twophase_results import TwoPhaseResults

GRAMMAR = Grammar("twophase", frozenset(["offset", "pspline"]), lists=("auxiliary",))


@checked_options
def twophase(
    formula: str,
    data: Any,
    *,
    phase2: str | list[str],
    cutpoints: Any = None,
    auxiliary: Any = None,
    family: Any = "gaussian",
    link: str | None = None,
    method: str = "estimated",
    bandwidth: float | None = None,
    safeguards: bool = True,
    subset: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> TwoPhaseResults:
    """Fit a regression to a whole cohort, in which only a validated sample has the exposure.

    The sample may be drawn within strata of the outcome and of discrete auxiliary variables.

    Parameters
    ----------
    formula : str
        An R formula. ``pspline(x)`` is a curve whose smoothness is chosen from the data.
    data : DataFrame, dict of arrays, or Polars or Arrow table
        The whole cohort.
    phase2 : str or list of str
        The costly columns. The rows that have them all are the validated ones.
    cutpoints : array_like, optional
        For a Gaussian or Poisson outcome, the upper ends of all sampling strata but the last.
    auxiliary : str, list of str or array_like, optional
        Variables known for everyone that the sampling depended on, or that predict the costly
        ones. Given the model's covariates, they must say nothing more of the outcome.
    family : {"gaussian", "binomial", "poisson", "ordinal"}
        The ordinal model is ``P(Y <= k) = F(threshold_k - x'b)``.
    link : {"logit", "probit", "cloglog", "cauchit"}, optional
        For a binomial or ordinal outcome.
    method : {"estimated", "ml", "weighted"}
        Estimated likelihood; semiparametric maximum likelihood; or the likelihood of the
        validated rows alone, weighted by the inverse of their stratum's sampling fraction.
    bandwidth : float, optional
        The kernel's half-width, as a share of the n validated rows of a cell. By default
        ``2 / 3 * n ** (-1 / 3)``, and wider if under a tenth of the cohort is validated. It matters
        only where a variable known for everyone is continuous.
    safeguards : bool
        Refuse a sample that was plainly not drawn as declared, and remove two biases that grow with
        the cohort: from outcomes that no validated exposure explains, and from the noise in the
        exposure's estimated distribution. False gives the published formulas, as does true where
        all that is known of everyone is discrete and the two differ by under 0.15 standard errors.
    subset, offset, freq_weights, missing, env
        As in `lm`. A gap in a `phase2` column never counts as missing.

    Returns
    -------
    TwoPhaseResults

    References
    ----------
    Zhou and You (2007), Semiparametric methods for data from an outcome-dependent sampling scheme.

    Examples
    --------
    >>> import medmodels as mm
    >>> wilms = mm.datasets.load("nwtco")
    >>> chosen = (wilms["rel"] == 1) | (wilms["instit"] == 2) | wilms["in.subcohort"]
    >>> wilms["histol"] = wilms["histol"].where(chosen)
    >>> fit = mm.twophase(
    ...     "rel ~ factor(histol) + factor(stage)",
    ...     wilms,
    ...     phase2="histol",
    ...     auxiliary="instit",
    ...     family="binomial",
    ... )
    >>> fit.tidy().round(3).loc[[1], "term":"std_error"]
                      term  estimate  std_error
    1  factor(histol)[T.2]     1.681      0.129
    """
    call = Call.of(twophase, locals())
    choose("method", method, ("estimated", "ml", "weighted"))
    flag("safeguards", safeguards)
    if bandwidth is not None and not positive("bandwidth", bandwidth) <= 1:
        raise DataError(f"bandwidth is a share of the validated rows, 1 at most, not {bandwidth}.")
    found = sampling_family(family, link)
    grammar = replace(GRAMMAR, baseline=found.name == "ordinal")
    return fit_twophase(call, call.frame(grammar), found)


def fit_twophase(call: Call, frame: Frame, family: Family) -> TwoPhaseResults:
    with SERIAL_BLAS:  # its products are all small
        return _fit(call, frame, family)


def _fit(call: Call, frame: Frame, family: Family) -> TwoPhaseResults:
    phases, options = frame.phases, call.options
    assert phases
    law, response = read_law(frame, family, options["cutpoints"])
    if not phases.validated.any():
        raise DataError(f"Nobody is validated among the rows used ({frame.rows}).")
    z, coordinates = working_coordinates(frame, law, np.flatnonzero(phases.validated))
    _check_represented(frame, phases, coordinates)
    cohort = build_cohort(frame, law, response, z, coordinates)
    smooths = {
        label: Smooth(spline, np.append(np.zeros(law.n_own), coordinates.penalties[label]))
        for label, (spline, _) in frame.splines.items()
    }

    cautions: list[str] = []
    if options["method"] == "weighted":
        fit = Weighted(cohort).fit(cohort.guess(), smooths)
    else:
        pilot, safeguards = find_pilot(cohort, smooths), options["safeguards"] and cohort.borrows
        if safeguards and pilot.converged:
            weighted = cohort.subjects, cohort.seen, cohort.nodes.weights, pilot.coef
            statistics = partial(weighted_statistics, *weighted)
            columns = auxiliary_columns(frame, cohort.seen)
            cautions = check_auxiliaries(columns, statistics, frame.response_name)
        fit = borrow(cohort, options["method"], pilot.coef, smooths, safeguards)
    if phases.validated.all():
        cautions.append(
            "Everyone is validated, so this is the ordinary fit. If the rows are only those that "
            "were sampled, it is biased: use ods, or give the whole cohort."
        )
    is_exact = options["method"] == "ml" and not (smooths or cohort.has_kernel or fit.safeguards)
    return TwoPhaseResults(
        **sample_fields(call, frame, law, response, coordinates, fit.maximum, fit.cov),
        _cautions=tuple(cautions),
        _cohort=cohort,
        _smooths=fit.smooths,
        method=options["method"],
        llf=fit.maximum.value if is_exact else np.nan,
        n_validated=round(float(response.counts[phases.validated].sum())),
        safeguards=fit.safeguards,
    )


def _check_represented(frame: Frame, phases: Phases, coordinates: Coordinates) -> None:
    """Refuse columns that are collinear among the validated rows, but not in the cohort."""
    null_space, costly = coordinates.basis.null_space, phases.columns(frame.design)
    for direction in null_space.T[~null_space[costly].any(axis=0)]:
        used = np.flatnonzero(direction)
        terms = frame.x[:, used] * direction[used]
        total = terms.sum(axis=1)
        off = np.abs(total - total[phases.validated.argmax()]) > 1e-5 * np.abs(terms).max()
        if off.any():
            names = [frame.design.names[j] for j in used]
            raise DataError(
                f"Nobody is validated who is like {frame.rows.name(off)} in {listing(names)}, so "
                f"{listing(phases.names)} cannot be estimated for them. Merge sparse levels."
            )
