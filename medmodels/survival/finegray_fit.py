"""Regression for the cumulative incidence of one of several causes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, checked_options, choose, listing
from medmodels.formula import Frame, Grammar, Surv, label_of
from medmodels.numerics.threads import own_threads
from medmodels.results import Call, Facts
from medmodels.survival.curves import Curves
from medmodels.survival.follow_up import FollowUp, as_surv, read_follow_up
from medmodels.survival.intervals import Interval
from medmodels.survival.partial import fit_partial, read_clock
from medmodels.survival.partial_results import PartialResults
from medmodels.survival.subdistribution import Subdistribution
from medmodels.survival.units import Units

_GRAMMAR = Grammar(
    "finegray",
    frozenset(["offset", "strata", "cluster", "tt"]),
    roles=("id",),
    baseline=True,
    status="causes",
)


@checked_options
def finegray(
    formula: str,
    data: Any,
    *,
    etype: Any = None,
    censored: Any = None,
    method: str = "geskus",
    ties: str | None = None,
    id: Any = None,
    tt: Any = None,
    subset: Any = None,
    offset: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    missing: str = "drop",
    env: Mapping[str, Any] | None = None,
) -> FineGrayResults:
    """Fit Fine and Gray's model for the subdistribution hazard of one cause.

    Parameters
    ----------
    formula : str
        As in `coxph`, with a status that codes the causes. Each of its ``strata()`` has its own
        baseline, and its own law of censoring.
    etype : str or number, optional
        The cause of interest; by default the first. The summary says which.
    censored : str or number, optional
        The code for no event; by default 0, or a label such as "censored".
    method : {"geskus", "fine-gray"}
        The first is R's ``finegray`` followed by ``coxph``, and allows delayed entry. The second is
        cmprsk's ``crr``, whose variance also allows for estimating the law of censoring.
    ties : {"efron", "breslow"}, optional
        By default Efron's rule for "geskus". "fine-gray" has Breslow's.
    id : str, optional
        The subject, which start-stop rows need. The variance is always robust.
    tt, weights
        As in `coxph`.
    data, subset, offset, freq_weights, missing, env
        As in `lm`.

    Returns
    -------
    FineGrayResults

    References
    ----------
    Fine and Gray (1999), Journal of the American Statistical Association 94, 496-509. Geskus
    (2011), Biometrics 67, 39-49.

    Examples
    --------
    >>> import medmodels as mm
    >>> fit = mm.finegray("Surv(time, status) ~ age + log(bili)", mm.datasets.load("pbc"), etype=2)
    >>> fit.params.round(3).to_dict()
    {'age': 0.049, 'log(bili)': 0.95}
    """
    call = Call.of(finegray, locals())
    is_original = choose("method", method, ("geskus", "fine-gray")) == "fine-gray"
    rules = ("breslow",) if is_original else ("efron", "breslow")
    rule = rules[0] if ties is None else choose(f"With method={method!r}, ties", ties, rules)
    frame = call.frame(_GRAMMAR)
    ids, span = frame.ids, as_surv(frame.response, frame.response_name)
    any_cause, cause = read_follow_up(frame, ids), _read_cause(frame, span)
    if span.start is not None and not ids:
        raise DataError("Start-stop rows need id=, to link a subject's rows.")
    if is_original and (span.start is not None or frame.terms.special("tt")):
        raise DataError("Delayed entry and terms that change with time need method='geskus'.")
    words = f"{span.event.removesuffix(f' is not {span.censored}')} = {span.causes[cause - 1]}"
    frame = replace(
        frame, response=Surv(span.start, span.stop, 1.0 * (span.status == cause), words)
    )
    follow_up = read_follow_up(frame, None)

    with own_threads(*frame.x.shape):
        risks = Subdistribution(frame, ids, any_cause, follow_up, is_original)
        cohort, basis = risks.cohort(rule, read_clock(frame, follow_up))
        subjects = frame.subject or ids
        everyone = Units.of(frame, subjects)
        units = replace(everyone, codes=everyone.of_rows[cohort.sets.rows])
        correction = risks.censoring_scores(cohort, everyone) if is_original else None
        fields = fit_partial(frame, cohort, basis, subjects, True, units, correction)
    return FineGrayResults(_call=call, _follow_up=follow_up, _any_cause=any_cause, **fields)


def _read_cause(frame: Frame, span: Surv) -> int:
    if not span.causes:
        raise DataError(f"{frame.response_name} needs a status that codes the causes.")
    if (given := frame.options["etype"]) is None:
        return int(span.status[span.status > 0].min())
    if label_of(given) not in span.causes:
        raise DataError(f"etype must be one of the causes {listing(span.causes)}, not {given!r}.")
    return span.causes.index(label_of(given)) + 1


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FineGrayResults(PartialResults):
    """A model of one cause's incidence. It has all that `PartialResults` has.

    Its hazard is the subdistribution hazard, and its "survival" is one minus the incidence.
    """

    _any_cause: FollowUp

    @checked_options
    def survfit(
        self, newdata: Any = None, *, conf_type: str = "log-log", conf_int: float = 0.95
    ) -> Curves:
        """Predict the cause's cumulative incidence. The limits take the law of censoring as known.

        Parameters
        ----------
        newdata, conf_type, conf_int
            As in `CoxResults.survfit`.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.finegray("Surv(time, status) ~ log(bili)", mm.datasets.load("pbc"), etype=2)
        >>> fit.survfit({"bili": [1, 5]}).at(1826)["incidence"].round(2).tolist()
        [0.15, 0.51]
        """
        interval = Interval.read(conf_type, conf_int)
        return self._curves("incidence", newdata, None, interval, self._jumps(None, None))

    @property
    def _title(self) -> str:
        return "Fine-Gray model"

    @property
    def _ratio(self) -> str:
        return "Subhazard ratio"

    def _setup(self) -> Facts:
        competing, counts = self._any_cause.died & ~self._follow_up.died, self._frame.counts
        n = np.sum(competing if counts is None else competing * counts)
        facts = super()._setup()
        facts["Events"] += f"; {n:.0f} of other causes"
        return facts
