"""The partial linear model: any smooth trend in time, and linear terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, positive
from medmodels.formula import Grammar, numeric, read_response
from medmodels.marginal.glm_fit import fit_frame
from medmodels.marginal.glm_results import LMResults
from medmodels.marginal.partial_linear_results import PartialLinearResults
from medmodels.marginal.smoother import Smoother
from medmodels.numerics.arrays import Floats
from medmodels.numerics.families import FAMILIES
from medmodels.numerics.ranking import rank_times
from medmodels.numerics.threads import own_threads, run_chunks
from medmodels.results import Call

_COLUMNS = 4  # smoothed at a time, since each has three sums at every time
_GRAMMAR = Grammar("partial_linear", roles=("time",), baseline=True)


@checked_options
def partial_linear(
    formula: str,
    data: Any,
    *,
    time: Any = None,
    bandwidth: float | None = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> PartialLinearResults:
    """Fit linear terms beside a smooth baseline in time, by profile least squares.

    Parameters
    ----------
    formula : str
        An R formula of the linear terms, which ends in ``| subject`` for repeated measures. The
        baseline takes the place of the intercept.
    time : str
        The column in which the baseline is smooth.
    bandwidth : float, optional
        The half-width of the local linear smoother's windows, in units of `time`. By default that
        which best predicts each subject from the others.
    data, subset, offset, weights, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    PartialLinearResults
        It can be given to `penalized`, `best_subset` and `step`.

    References
    ----------
    Fan and Li (2004), JASA 99, 710-723.

    Examples
    --------
    >>> import medmodels as mm
    >>> pbc = mm.datasets.load("pbcseq")
    >>> fit = mm.partial_linear("albumin ~ age + log(bili) | id", pbc, time="day")
    >>> fit.tidy()[["term", "estimate", "std_error"]].round(4)
            term  estimate  std_error
    0        age   -0.0073     0.0017
    1  log(bili)   -0.1946     0.0162
    """
    call = Call.of(partial_linear, locals())
    if time is None:
        raise DataError("Name the column in which the baseline is smooth, as in time='day'.")
    frame = call.frame(_GRAMMAR)
    outcome, name = read_response(frame, FAMILIES["gaussian"]).outcome, frame.option_name("time")
    codes, times = rank_times(numeric(frame.roles["time"], name, "time="))
    if len(times) < 3:
        raise DataError(f"{name} has under three distinct values. Make it a term of lm or gee.")
    smoother = Smoother(times, codes, outcome.weights)
    columns = np.vstack([frame.x.T, outcome.y - outcome.offset]).T
    with own_threads(*columns.shape):
        if bandwidth is None:
            pilot = _less_smooth(smoother, columns, np.ptp(times) / 8)
            pilot *= np.sqrt(outcome.weights)[:, None]
            sizes = np.linalg.norm(pilot[:, :-1], axis=0)
            sizes[sizes == 0] = np.inf
            coef = np.linalg.lstsq(pilot[:, :-1] / sizes, pilot[:, -1], rcond=1e-7)[0] / sizes
            del pilot
            subjects = frame.subject.factor.codes if frame.subject else np.arange(len(codes))
            copies = np.ones(len(codes)) if frame.counts is None else frame.counts
            bandwidth = smoother.best_width(columns @ np.append(-coef, 1), subjects, copies)
        # Past these limits the fit no longer changes, and the sums would lose their digits.
        limits = 1e-12 * np.abs(times).max(), 1e3 * np.ptp(times)
        width = float(np.clip(positive("bandwidth", bandwidth), *limits))
        if not (left := _less_smooth(smoother, columns, width))[:, -1].any():
            raise DataError("The baseline alone fits the response exactly. Use a wider bandwidth.")
        x, y = np.asfortranarray(left[:, :-1]), left[:, -1].copy()
        fields = fit_frame(
            replace(frame, x=x, response=y, offset=None), FAMILIES["gaussian"], "HC0"
        )
    warnings, used = fields.pop("warnings"), fields["_estimate"].basis.rank + smoother.df(width)
    fields["scale"] = fields["deviance"] / max(frame.n_observations - used, 1)
    return PartialLinearResults(
        _call=call,
        _frame=frame,
        _estimate=fields["_estimate"],
        _rest=LMResults(_call=call, warnings=(), **fields),
        _smoother=smoother,
        _y=outcome.y,
        converged=True,
        iterations=fields["iterations"],
        warnings=warnings,
        bandwidth=width,
    )


def _less_smooth(smoother: Smoother, columns: Floats, width: float) -> Floats:
    """A column of which only rounding is left becomes zero, and so is aliased."""
    left = np.empty(columns.shape, order="F")

    def fill(chunk: int) -> None:
        own = slice(chunk * _COLUMNS, (chunk + 1) * _COLUMNS)
        centred = columns[:, own] - columns[0, own]
        left[:, own] = centred - smoother.smooth(centred, width).take(smoother.codes, axis=0)
        left[:, own] *= np.abs(left[:, own]).max(axis=0) > 1e-7 * np.abs(centred).max(axis=0)

    run_chunks(fill, -(-columns.shape[1] // _COLUMNS), threaded=smoother.is_large)
    return left
