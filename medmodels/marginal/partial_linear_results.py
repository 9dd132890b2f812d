"""The results of `partial_linear`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options
from medmodels.formula import BAND, new_rows, numeric
from medmodels.marginal.glm_candidates import GLMCandidates
from medmodels.marginal.glm_results import LMResults
from medmodels.marginal.smoother import Smoother
from medmodels.numerics._rows import group_sums
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, tally
from medmodels.numerics.estimate import Estimate
from medmodels.results import Comparable, Facts, Results, describe_clusters
from medmodels.results.links import IDENTITY, Link
from medmodels.results.plots import band_plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 100


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PartialLinearResults(Results):
    """Linear terms beside a smooth baseline. See `Results` for what every fit has.

    Attributes
    ----------
    bandwidth : float
        The half-width of the smoother's windows.
    """

    _rest: LMResults  # of what the smoother leaves of the response, on what it leaves of the terms
    _smoother: Smoother
    _y: Floats
    bandwidth: float

    @checked_options
    def baseline(self, alpha: float = 0.05) -> pd.DataFrame:
        """The trend in time, where the linear terms are at their means.

        Parameters
        ----------
        alpha : float
            One minus the level of the pointwise limits. They allow for the subjects and for the
            coefficients' errors, but not for the smoother's bias.

        Returns
        -------
        DataFrame
            ``fit``, ``se``, ``lower`` and ``upper``, at up to 100 of the times that were seen.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.partial_linear("albumin ~ age | id", mm.datasets.load("pbcseq"), time="day")
        >>> fit.baseline().head(1).round(3)
               fit     se  lower  upper
        day
        0.0  3.535  0.023  3.491  3.579
        """
        smoother, frame, rest = self._smoother, self._frame, self._rest
        times, errors, units = smoother.times, self.resid.to_numpy(), np.arange(len(self._y))
        counts = frame.counts
        if frame.subject:
            units, counts = frame.subject.factor.codes, frame.subject_counts(frame.subject)
        z = rest._frame.x @ rest._estimate.transform
        scores = group_sums(z * (smoother.weights * errors)[:, None], units, int(units.max()) + 1)
        pulls = scores @ invert(rest._information) @ rest._estimate.transform.T
        means = np.average(frame.x, axis=0, weights=smoother.weights)
        ks = np.unique(times.searchsorted(np.linspace(times[0], times[-1], _POINTS)))
        ks = ks.clip(max=len(times) - 1) if len(times) > _POINTS else np.arange(len(times))
        kernels = (smoother.kernel(k, self.bandwidth) for k in ks.tolist())
        moves = (tally(units, own * errors) - pulls @ (own @ frame.x - means) for own in kernels)
        se = np.sqrt([move @ (move if counts is None else move / counts) for move in moves])
        fit, margin = (
            self._trend[ks] + means @ self._estimate.finite,
            self._reference.critical(alpha) * se,
        )
        index = pd.Index(times[ks], name=frame.option_name("time"))
        return pd.DataFrame(np.column_stack([fit, se, fit - margin, fit + margin]), index, BAND)

    @checked_options
    def plot_baseline(self, alpha: float = 0.05, ax: Axes | None = None) -> Axes:
        """Draw `baseline` between its limits.

        Parameters
        ----------
        alpha : float
            One minus their level.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.partial_linear("albumin ~ age | id", mm.datasets.load("pbcseq"), time="day")
        >>> fit.plot_baseline().get_ylabel()
        'albumin'
        """
        times = self._smoother.times
        rug = times[:: len(times) // 2000 + 1]
        return band_plot(self.baseline(alpha), rug, self._frame.response_name, None, ax)

    @checked_options
    def predict(self, newdata: Any = None) -> pd.Series[float]:
        """Predict the mean. The baseline is linear between the times seen, and NaN outside them.

        Parameters
        ----------
        newdata : optional
            By default the rows that were fitted.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.partial_linear("albumin ~ age | id", mm.datasets.load("pbcseq"), time="day")
        >>> fit.predict({"age": 50, "day": [0, 3650]}).round(2).tolist()
        [3.53, 3.16]
        """
        text, trend = self._frame.options["time"], self._trend[self._smoother.codes]
        if newdata is not None and not isinstance(text, str):
            raise DataError("time= was a vector, so it is unknown for new rows. Give its name.")
        rows = new_rows(self._frame, newdata, extra={"time": text})
        if newdata is not None:
            times = numeric(rows.roles["time"], text, "time=")
            trend = np.interp(times, self._smoother.times, self._trend, np.nan, np.nan)
        offset = 0 if rows.offset is None else rows.offset
        return rows.series(trend + self._estimate.combine(rows.x) + offset)

    def residuals(self) -> pd.Series[float]:
        """The response less `predict`, for the rows that were fitted.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.partial_linear("albumin ~ age | id", mm.datasets.load("pbcseq"), time="day")
        >>> len(fit.residuals())
        1945
        """
        return self._by_row(self._y - self.predict().to_numpy())

    @cached_property
    def _trend(self) -> Floats:
        frame = self._frame
        left = (
            self._y
            - self._estimate.combine(frame.x)
            - (0 if frame.offset is None else frame.offset)
        )
        origin = float(left[0])
        return self._smoother.smooth(left[:, None] - origin, self.bandwidth)[:, 0] + origin

    @property
    def _title(self) -> str:
        return "Partial linear model"

    @property
    def _link(self) -> Link:
        return IDENTITY._replace(is_relative=True)

    def _setup(self) -> Facts:
        frame, how = (
            self._frame,
            ", by cross-validation" * (self._call.options["bandwidth"] is None),
        )
        return {
            "Baseline": f"local linear in {frame.option_name('time')}, with a bandwidth of "
            f"{self.bandwidth:.4g}{how}",
            "Standard errors": describe_clusters(frame, frame.subject)
            if frame.subject
            else "robust",
        }

    def _statistics(self) -> Facts:
        return {"Residual SD": f"{self._rest.scale**0.5:.5g}"}

    def _glance(self) -> dict[str, Any]:
        return {"bandwidth": self.bandwidth, "scale": self._rest.scale}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        response = self._y, self._smoother.weights, self._smoother.times[self._smoother.codes]
        rank = self._estimate.basis.rank
        return Comparable(self._title, response, rank, self.nobs, is_robust=True, has_baseline=True)

    def _candidates(self) -> GLMCandidates:
        return _Candidates(self)


class _Candidates(GLMCandidates):
    """All have the full fit's bandwidth."""

    def __init__(self, whole: PartialLinearResults) -> None:
        super().__init__(whole._rest)
        self.whole, self.criteria = whole, ("qic", "cp", "ric", "press", "cv", "score")

    def shrunk(self, estimate: Estimate, bread: Floats) -> Results:
        return replace(self.whole, _estimate=estimate, warnings=())
