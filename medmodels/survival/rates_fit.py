"""The rate of recurrent events, however a subject's events depend on each other."""

from collections.abc import Mapping
from typing import Any

from medmodels.errors import DataError, checked_options
from medmodels.formula import Grammar
from medmodels.numerics.threads import own_threads
from medmodels.results import Call
from medmodels.survival.follow_up import read_follow_up
from medmodels.survival.partial import build_any, fit_partial
from medmodels.survival.rates_results import RatesResults

_GRAMMAR = Grammar(
    "rates",
    frozenset(["offset", "strata", "cluster", "tt"]),
    roles=("id",),
    baseline=True,
    status="counts",
)


@checked_options
def rates(
    formula: str,
    data: Any,
    *,
    id: Any = None,
    tt: Any = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> RatesResults:
    """Fit ratios of the rates of recurrent events, constant or changing with time.

    Parameters
    ----------
    formula : str
        As in `coxph`, for ``Surv(start, stop, events)``. The last may count several events at the
        stop, or measure them, as days in hospital do. ``tt(x, t)`` lets the ratio for x change.
    id : str
        The subject of each row, unless the formula names a cluster. The variance is robust by it.
    tt, weights
        As in `coxph`.
    data, subset, offset, freq_weights, missing, env
        As in `lm`. Frequencies repeat whole subjects.

    Returns
    -------
    RatesResults

    References
    ----------
    Cai and Schaubel (2007), in Hong and Shyr (eds), Quantitative Medical Data Analysis. Lin, Wei,
    Yang and Ying (2000), Journal of the Royal Statistical Society B 62, 711-730.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.rates("Surv(tstart, tstop, status) ~ treat", mm.datasets.load("cgd"), id="id")
    >>> [round(value.item(), 5) for value in (fit.params, fit.bse)]
    [-1.09708, 0.31116]
    """
    call = Call.of(rates, locals())
    frame = call.frame(_GRAMMAR)
    ids = frame.ids
    if not (subjects := frame.subject or ids):
        raise DataError("id= must name the subject, whose events are not independent.")
    follow_up = read_follow_up(frame, ids)
    if follow_up.start is None and ids and len(ids) < frame.rows.n_used:
        raise DataError(
            "A subject has several rows, which would all be at risk from time zero. Write "
            "Surv(start, stop, events), with each row starting where the last stopped."
        )
    with own_threads(*frame.x.shape):
        fields = fit_partial(frame, *build_any(frame, follow_up, "breslow"), subjects, robust=True)
    return RatesResults(_call=call, _follow_up=follow_up, **fields)
