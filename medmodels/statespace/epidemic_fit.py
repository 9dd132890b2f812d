"""Back-calculation of an infection curve from counts of AIDS cases."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, positive
from medmodels.formula import Frame, Grammar
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis, orthonormal_matrix
from medmodels.numerics.mcmc import Plan, Sample, sample
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import Call, alias_warnings
from medmodels.results.sampled import Posterior, estimate_of, until_mixed
from medmodels.statespace._epidemic import Epidemic
from medmodels.statespace.epidemic_results import EpidemicResults
from medmodels.statespace.grid import count_steps, read_counts, read_grid
from medmodels.statespace.incubation import IncubationPrior, check_law
from medmodels.statespace.infection import MAX_CELLS, Counts, Curve

_GRAMMAR = Grammar("aids_epidemic", frozenset(["offset"]), roles=("time",), baseline=True)
_LEAST_COUNTS = 5
_MAX_SIZES = 200
_MAX_COEFFICIENTS = 100
# In a median incubation time:
_KNOTS = 10
_CELLS = 60


@checked_options
def aids_epidemic(
    formula: str,
    data: Any,
    *,
    time: Any = None,
    incubation: Any = None,
    origin: float | None = None,
    step: float = 1,
    mortality: float = 0,
    roughness: float = 0.6,
    chains: int = 4,
    draws: int | None = None,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
    subset: Any = None,
    offset: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> EpidemicResults:
    """Infer when people were infected with HIV, from when they fell ill.

    Parameters
    ----------
    formula : str
        ``cases ~ 1``. Covariates act on reporting: they move cases between periods.
    data : DataFrame, dict of arrays, or Polars or Arrow table
        A row for each period, in any order. A period with no row is unobserved, not zero.
    time : str or array_like
        Required. When each period starts, as a number.
    incubation : frozen SciPy distribution or IncubationPrior
        Required. The time from infection to AIDS, in the units of `time`.
    origin : float, optional
        When infections began. By default a median incubation time before the first period.
    step : float
        The length of a period, such as 0.25 for quarters that are given in years.
    mortality : float
        The rate at which the infected die or leave before AIDS, in a unit of `time`.
    roughness : float
        The prior median of how fast the curve's logarithmic slope changes.
    chains, draws : int
        The number of chains, and of draws in each after its warm-up. By default there are 2,000,
        doubled up to three times until the chains have mixed.
    seed : int or numpy.random.Generator, optional
        The same seed gives the same draws on any number of cores.
    progress : bool
        Show a bar, in a terminal or a notebook.
    subset, offset, missing, env
        As in `lm`. An offset is the log of the share of cases that were reported.

    Returns
    -------
    EpidemicResults

    References
    ----------
    Tan (2007), in Hong and Shyr (eds), Quantitative Medical Data Analysis. Brookmeyer and Gail
    (1988), Journal of the American Statistical Association 83, 301-308.

    Examples
    --------
    >>> import medmodels as mm
    >>> from scipy.stats import weibull_min
    >>> yearly = mm.datasets.load("swiss_aids").groupby("year", as_index=False).sum()
    >>> law = weibull_min(2.5, scale=11.3)
    >>> fit = mm.aids_epidemic("cases ~ 1", yearly, time="year", incubation=law, seed=1)
    >>> round(fit.states["infected", "median"][1985], -3).item()
    3000.0
    """
    call = Call.of(aids_epidemic, locals())
    plan, frame = Plan.read(call.options, 2000), call.frame(_GRAMMAR)
    curve, periods = _lay_out(frame)
    z, basis = _reporting_design(frame)
    if frame.offset is not None and frame.offset.min() > 0:
        raise DataError("The offset is the log of the share reported, so it cannot be positive.")
    reported = np.ones(len(z)) if frame.offset is None else np.exp(frame.offset)
    counts = Counts(read_counts(frame), periods, z, reported)

    means, sds = _priors(curve, basis.rank, incubation, positive("roughness", roughness))
    make = partial(Epidemic, curve, counts, means, sds)
    with SERIAL_BLAS:  # a start that rounds otherwise would send the chains on other paths
        centre = _start(frame, curve, counts, means)
        samples = sample(make, centre, np.diag(np.minimum(sds / 2, 0.2)), plan, target=0.9)
        posterior = until_mixed(samples, partial(_describe, frame, curve, basis))
    doubts = posterior.warnings()
    return EpidemicResults(
        _call=call,
        _frame=frame,
        _estimate=estimate_of(basis, curve.reporting(posterior.sample.pooled)),
        _posterior=posterior,
        _curve=curve,
        _counts=counts,
        converged=not doubts,
        iterations=0,
        warnings=(*alias_warnings(frame, basis), *doubts),
    )


def _lay_out(frame: Frame) -> tuple[Curve, Any]:
    """The curve, and each row's period on it."""
    options = frame.options
    is_uncertain = isinstance(options["incubation"], IncubationPrior)
    law = options["incubation"].law if is_uncertain else options["incubation"]
    median, grid, origin = check_law(law), read_grid(frame, options["step"]), options["origin"]
    step, first = grid.step, float(grid.origins[0])
    if len(grid.places) < _LEAST_COUNTS:
        raise DataError(f"An infection curve needs the counts of {_LEAST_COUNTS} periods or more.")
    if (gap := int(np.gcd.reduce(grid.places))) > 1:
        raise DataError(
            f"The periods start {gap * step:g} apart, but are taken to last {step:g}. "
            f"Give step={gap * step:g}."
        )
    if origin is None:
        origin = first - step * math.ceil(median / step)
    elif not (isinstance(origin, Real) and -math.inf < float(origin) <= first):
        raise DataError(f"origin must be a number, no later than the first {grid.name}, {first:g}.")
    lead = int(count_steps(np.array([float(origin)]), grid.origins, step, "origin")[0])
    n_periods, stride = int(grid.lengths[0]) - lead, max(1, round(median / _KNOTS / step))
    mortality = positive("mortality", options["mortality"]) if options["mortality"] else 0.0
    span = step * int(grid.lengths[0])
    if not span / 8 < median < 4 * span or median < 2 * step:
        raise DataError(
            f"The counts span {span:g} in periods of {step:g}, but the median incubation time is "
            f"{median:g}. Give it in the units of {grid.name}. If it is, the series is too short "
            "or too coarse to show the infections."
        )
    if 2 * n_periods > MAX_CELLS or n_periods > _MAX_SIZES * stride:
        raise DataError(
            f"There are {n_periods:,} periods from the origin. Move it later, or sum the counts."
        )
    fine = min(math.ceil(_CELLS * step / median), MAX_CELLS // (2 * n_periods))
    curve = Curve(
        float(origin), step, n_periods, fine, stride, law, median, is_uncertain, mortality
    )
    return curve, grid.places - lead


def _reporting_design(frame: Frame) -> tuple[Floats, Basis]:
    """Centred, uncorrelated columns. The curve stands in for the intercept."""
    n, p = frame.x.shape
    if p > _MAX_COEFFICIENTS:
        raise DataError(f"Reporting may have {_MAX_COEFFICIENTS} coefficients at most, not {p}.")
    joined = np.asfortranarray(np.column_stack([np.ones(n), frame.x]))
    z, basis = orthonormal_matrix(joined, np.arange(n), intercept=True)
    return np.ascontiguousarray(z[:, 1:]), replace(
        basis,
        transform=basis.transform[1:, 1:],
        aliased=basis.aliased[1:],
        null_space=basis.null_space[1:],
        spread=basis.spread[1:],
    )


def _priors(curve: Curve, rank: int, incubation: Any, roughness: float) -> tuple[Floats, Floats]:
    """The means and standard deviations of the kernel's parameters."""
    # The slope wanders alike in time, however far apart the periods force the knots.
    spacing = curve.stride * curve.step * _KNOTS / curve.median
    priors = [(0.0, 5.0)] * curve.n_sizes + [(math.log(roughness * spacing), 0.4)]
    priors += [(math.log(0.1), 1.0)] + [(0.0, 0.5)] * rank
    if curve.is_uncertain:
        priors += [(0.0, incubation.median_sd), (0.0, incubation.spread_sd)]
    means, sds = np.array(priors).T.copy()
    return means, sds


def _start(frame: Frame, curve: Curve, counts: Counts, means: Floats) -> Floats:
    """A level curve that gives the observed total."""
    expected = curve.course(means[None]).cases[0, counts.periods] * counts.reported
    if (impossible := (counts.y > 0) & (expected < 1e-13 * expected.max())).any():
        raise DataError(
            f"The cases of {frame.rows.name(impossible)} come too soon after the origin for this "
            "incubation law. Move the origin earlier."
        )
    level = np.log(counts.y.sum() / expected.sum())
    return np.asarray(means + level * (np.arange(len(means)) < curve.n_sizes))


def _describe(frame: Frame, curve: Curve, basis: Basis, found: Sample) -> Posterior:
    """The quantities of the summary; and for their mixing alone, the curves at every knot."""
    points = found.pooled
    coef = basis.transform @ curve.reporting(points).T
    course, kept = curve.course(points), dict(zip(frame.design.names, coef, strict=True))
    kept["Roughness"], kept["Overdispersion"] = np.exp(points[:, curve.n_sizes :][:, :2].T)
    if curve.is_uncertain:
        kept["Median incubation"] = curve.median * np.exp(points[:, -2])
        kept["Incubation spread"] = np.exp(points[:, -1])
    knots = np.arange(curve.n_periods)[:: -curve.stride][::-1]
    checked = {
        f"{name}[{time}]": values[:, period]
        for name, values in course._asdict().items()
        for period, time in zip(knots, curve.times(knots).tolist(), strict=True)
    }
    return Posterior.of(found, kept, checked)
