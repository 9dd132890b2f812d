"""The laws of `survreg`, and its times on the scale on which each is stated."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import exprel, gammaln, logit, ndtri

from medmodels.errors import DataError, spelled
from medmodels.formula import Frame
from medmodels.numerics.arrays import Floats, Mask
from medmodels.survival._parametric import LAWS, Times
from medmodels.survival.follow_up import as_surv, name_subjects, read_follow_up
from medmodels.survival.timeline import slack

_AT_ZERO = 1e-300


class Bounds(NamedTuple):
    """As the kernel's header describes them."""

    y: Floats
    codes: Floats
    upper: Floats | None = None
    start: Floats | None = None


class Law(NamedTuple):
    """`errors` is the kernel's name for it. A law may have a `fixed` scale."""

    title: str
    errors: str
    is_logged: bool
    fixed: float | None = None

    @classmethod
    def read(cls, name: Any) -> Law:
        spellings = {key: key for key in _LAWS} | {"normal": "gaussian", "loggaussian": "lognormal"}
        return _LAWS[spelled("dist", name, spellings)]

    @property
    def has_scale(self) -> bool:
        return self.errors != "saturating"

    @property
    def is_positive(self) -> bool:
        return self.is_logged or not self.has_scale

    def informs(self, y: Floats) -> Mask:
        """Whether a time is past the law's origin."""
        return np.asarray((y > np.log(_AT_ZERO)) | (not self.is_logged))

    def times(self, bounds: Bounds) -> Times:
        return Times(LAWS[self.errors], bounds)

    def terms(self, y: Floats, code: int, eta: Floats, theta: Floats) -> Floats:
        """Those of the log survival if `code` is 0, or of the log density if it is 1."""
        y, eta, theta = (v.flatten() for v in np.broadcast_arrays(y, eta, theta))
        return self.times(Bounds(y, np.full(len(y), float(code)))).terms(eta, theta).T

    def to_time(self, y: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(y) if self.is_logged else y

    def from_time(self, times: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(times.clip(0)) if self.is_logged else times

    def quantile(self, share: Floats, eta: Floats, theta: Floats) -> Floats:
        """On the scale of y."""
        if self.has_scale:
            standard = {"extreme": np.log(-np.log1p(-share)), "logistic": logit(share)}
            return np.asarray(eta + np.exp(theta) * standard.get(self.errors, ndtri(share)))
        # The log of the cumulative hazard is nearly linear in that of the time.
        goal = np.log(-np.log1p(-share)) - np.where(np.isinf(eta), 0, eta).clip(-200, 200)
        times = np.minimum(np.exp((np.log(2) + goal) / 2), 30 / np.maximum(-theta, 1e-300))
        for _ in range(60):
            cumulative = -self.terms(times, 0, np.zeros(1), theta)[0].reshape(times.shape)
            step = (goal - np.log(cumulative)) * cumulative / (times**2 * exprel(-theta * times))
            times = times * np.exp(step)
            if not np.abs(step).max(initial=0) > 1e-12:
                break
        return np.select([eta == np.inf, eta == -np.inf], [0, np.inf], times)

    def mean(self, eta: Floats, theta: Floats) -> Floats:
        """That of the time."""
        scale = np.exp(theta)
        if not self.has_scale:
            raise DataError("The saturating hazard's mean has no closed form. Use its quantiles.")
        if not self.is_logged:
            return np.asarray(eta - np.euler_gamma * scale * (self.errors == "extreme"))
        logs = scale**2 / 2 if self.errors == "normal" else gammaln(1 + scale)
        if self.errors == "logistic":
            logs = np.where(scale < 1, logs + gammaln(1 - scale), np.inf)
        return self.to_time(eta + logs)


_LAWS = {
    "weibull": Law("Weibull", "extreme", True),
    "exponential": Law("Exponential", "extreme", True, 1.0),
    "rayleigh": Law("Rayleigh", "extreme", True, 0.5),
    "lognormal": Law("Log-normal", "normal", True),
    "loglogistic": Law("Log-logistic", "logistic", True),
    "gaussian": Law("Gaussian", "normal", False),
    "logistic": Law("Logistic", "logistic", False),
    "extreme": Law("Extreme-value", "extreme", False),
    "saturating": Law("Saturating hazard", "saturating", False),
}


def read_bounds(frame: Frame, law: Law) -> Bounds:
    """An interval that is a point is exact, and one from the law's origin is left-censored."""
    span, ids = as_surv(frame.response, frame.response_name), frame.ids
    y, codes, upper, start = span.stop, span.status, span.upper, span.start

    def refuse(rows: Mask, problem: str, mend: str) -> None:
        if rows.any():
            raise DataError(f"{problem} in {name_subjects(frame, ids, rows)}. {mend}")

    if not codes.any():
        raise DataError(f"There are no events in the rows used (an event is {span.event}).")
    if start is not None:
        read_follow_up(frame, ids)
        if not law.is_positive and start.min() == 0:
            raise DataError(
                f"Under the {law.title} law a time can be negative, so a start of zero would "
                "truncate it. For follow-up from the origin, give a start far below all times."
            )
    if law.is_positive:
        mend = "If that is a code for missing, make it missing."
        refuse((y if start is None else start) < 0, "The time is negative", mend)
    if upper is not None:
        margin = slack(np.sort(y), upper)
        refuse(upper < y - margin, "The upper limit is below the lower", "Swap them.")
        codes = np.where((codes == 3) & (upper <= y + margin), 1, codes)
        from_zero = (codes == 3) & (y == 0) & law.is_positive
        y, codes = np.where(from_zero, upper, y), np.where(from_zero, 2, codes)
    if law.is_positive:
        mend = (
            "The law gives that no chance. Say that it happened by a small time, as with "
            "Surv(low, high, type='interval2')."
        )
        refuse((y == 0) & (codes > 0), "An event is at time zero", mend)
    if law.is_logged:  # one who is censored at zero says nothing, like one censored just after
        y, upper = y.clip(_AT_ZERO), None if upper is None else upper.clip(_AT_ZERO)
    logs = (None if part is None else law.from_time(part) for part in (upper, start))
    return Bounds(law.from_time(y), codes, *logs)
