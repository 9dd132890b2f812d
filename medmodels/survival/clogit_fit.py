"""Conditional logistic regression, which is a Cox model with one time in each stratum."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from medmodels.errors import DataError, FormulaError, checked_options
from medmodels.formula import Frame, Grammar, Groups, Surv, as_labels, read_response
from medmodels.numerics.arrays import Floats, spans, tally
from medmodels.numerics.effects import lies_within
from medmodels.numerics.families import resolve_family
from medmodels.numerics.threads import own_threads
from medmodels.results import Call, Facts
from medmodels.results.protocol import Sampling
from medmodels.survival.cox_fit import fit_cox
from medmodels.survival.cox_results import CoxResults
from medmodels.survival.follow_up import as_surv

_GRAMMAR = Grammar(
    "clogit", frozenset(["offset", "strata", "cluster"]), roles=("id",), baseline=True
)


@checked_options
def clogit(
    formula: str,
    data: Any,
    *,
    ties: str = "exact",
    id: Any = None,
    robust: bool | None = None,
    firth: bool = False,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> ClogitResults:
    """Fit a logistic model to matched sets, conditional on the number of cases in each.

    Parameters
    ----------
    formula : str
        As in ``case ~ exposure + strata(set)``. The response is binary, as in `glm`.
    ties : {"exact", "efron", "breslow"}
        The last two are approximations for sets with several cases, and shrink the odds ratios.
        Only they then allow weights, clusters or `firth`.
    id, robust, firth, weights
        As in `coxph`.
    data, subset, offset, freq_weights, missing, env
        As in `lm`. Frequencies repeat a row within its set.

    Returns
    -------
    ClogitResults

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.clogit("status ~ rx + strata(litter)", mm.datasets.load("rats"))
    >>> fit.params.round(3).to_dict()
    {'rx': 1.168}
    """
    call = Call.of(clogit, locals())
    frame = call.frame(_GRAMMAR)
    if not frame.strata:
        raise FormulaError("clogit needs the matched sets, as in case ~ x + strata(set).")
    response = read_response(frame, resolve_family("binomial", None))
    if not (response.is_binary and response.event and (response.trials == 1).all()):
        raise DataError(f"{frame.response_name} must say of each row whether it is a case.")
    cases = Surv(None, np.ones(len(frame.x)), response.outcome.y, response.event)
    return _fit(call, replace(frame, response=cases))


def _fit(call: Call, frame: Frame) -> ClogitResults:
    assert frame.strata
    cases, sets, ties = (
        as_surv(frame.response, "").status,
        frame.strata.factor.codes,
        call.options["ties"],
    )
    n_cases = tally(sets, cases if frame.counts is None else cases * frame.counts)
    n_mixed = int(((n_cases > 0) & (n_cases < tally(sets, frame.counts))).sum())
    if not n_mixed:
        raise DataError(f"No set of {frame.strata.name} has both a case and a control.")
    if ties == "exact" and n_cases.max() == 1:  # all the rules are then exact
        frame = replace(frame, options={**frame.options, "ties": "breslow"})
    with own_threads(*frame.x.shape):
        fields = fit_cox(frame, frame.ids)
    fields["_frame"] = replace(frame, options={**frame.options, "ties": ties})
    return ClogitResults(_call=call, _n_mixed=n_mixed, **fields)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ClogitResults(CoxResults):
    """A conditional logistic model. It has what `CoxResults` has, except all that needs time."""

    _n_mixed: int

    @property
    def _title(self) -> str:
        return "Conditional logistic model"

    @property
    def _ratio(self) -> str:
        return "Odds ratio"

    @property
    def _sampling(self) -> Sampling:
        sets, own = self._frame.strata, self._frame.subject or self._frame.ids
        assert sets
        if (
            own
            and len(own) < len(sets)
            and lies_within(sets.factor.codes, len(sets), own.factor.codes)
        ):
            return Sampling(own)
        return Sampling(sets)

    def _repeated(self, counts: Floats) -> Self:
        """Frequency weights would repeat rows within their sets."""
        strata = self._frame.strata
        assert strata
        bounds, copies = spans(np.zeros(len(counts), np.intp), counts.astype(np.intp))
        rows = np.arange(len(counts)).repeat(np.diff(bounds))
        sets = as_labels(strata.factor.codes[rows] * counts.max() + copies, "")
        frame = replace(self._frame.repeated(rows), strata=Groups(strata.name, sets))
        return cast("Self", _fit(self._call, frame))

    def _copies(self, subjects: Groups | None) -> None:
        return None

    def _check_has_time(self) -> None:
        raise DataError("Matched sets have no time or baseline, so only their odds are predicted.")

    def _setup(self) -> Facts:
        facts = super()._setup()
        cases = {"Cases": facts.pop("Events")}
        cases["Sets"] = f"{facts.pop('Strata')}; {self._n_mixed} have both cases and controls"
        return cases | facts | {"Ties": self._frame.options["ties"].title()}
