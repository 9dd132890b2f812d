"""The results of `twophase`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, listing
from medmodels.formula import BAND
from medmodels.numerics.arrays import Floats, Indices, Mask
from medmodels.results import Comparable, Facts
from medmodels.results.plots import band_plot
from medmodels.sampling.checks import Choice
from medmodels.sampling.cohort import Cohort
from medmodels.sampling.estimators import SemiparametricML
from medmodels.sampling.maximum import Likelihood
from medmodels.sampling.sample_results import SampleResults
from medmodels.sampling.smoothing import Smooth

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {
    "estimated": "estimated likelihood",
    "ml": "semiparametric maximum likelihood",
    "weighted": "inverse probability weighting",
}
_POINTS = 200


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TwoPhaseResults(SampleResults):
    """A regression in a two-phase study. It has all that `SampleResults` has.

    Attributes
    ----------
    method : str
        The estimator.
    nobs, n_validated : int
        The size of the cohort, and of the sample with the costly columns.
    safeguards : tuple of str
        The safeguards that were applied, in words.
    smoothing : DataFrame
        For each ``pspline()``, its effective degrees of freedom ``df`` (1 for a straight line)
        and the ``lambda`` of its penalty.
    """

    _cohort: Cohort
    _smooths: dict[str, Smooth]
    method: str
    n_validated: int
    safeguards: tuple[str, ...]

    @property
    def smoothing(self) -> pd.DataFrame:
        rows = [(smooth.df, smooth.multiplier) for smooth in self._smooths.values()]
        return pd.DataFrame(rows, list(self._smooths), ["df", "lambda"])

    @checked_options
    def curve(self, term: str | None = None, at: Any = None, alpha: float = 0.05) -> pd.DataFrame:
        """A ``pspline()`` term with its pointwise band, on the scale of the link.

        The curve averages zero over the rows that have its variable. The band allows for the bias
        of smoothing and for the choice of its amount, so its coverage holds on average along the
        curve (Nychka, 1988).

        Parameters
        ----------
        term : str, optional
            The term or its variable; by default the first.
        at : array_like, optional
            Where to evaluate it; by default at 200 points across the data.
        alpha : float
            One minus the level of the band.

        Returns
        -------
        DataFrame
            The columns ``fit``, ``se``, ``lower`` and ``upper``, indexed by the variable.

        Examples
        --------
        >>> import medmodels as mm
        >>> wilms = mm.datasets.load("nwtco")
        >>> wilms["age"] = wilms["age"].where(wilms["in.subcohort"] | (wilms["rel"] == 1))
        >>> fit = mm.twophase("rel ~ pspline(age)", wilms, phase2="age", family="binomial")
        >>> fit.curve(at=[6, 18, 60]).round(2)
              fit    se  lower  upper
        age
        6    0.09  0.17  -0.24   0.42
        18  -0.38  0.14  -0.65  -0.11
        60   0.21  0.11  -0.00   0.42
        """
        spline, columns = self._frame.splines[self._find_spline(term)]
        _, low, high = spline.knots
        points = np.linspace(low, high, _POINTS) if at is None else np.atleast_1d(at)
        if points.ndim != 1 or points.dtype.kind not in "iuf" or not np.isfinite(points).all():
            raise DataError(f"at must be finite values of {spline.argument}.")
        x = np.zeros((len(points), len(self._frame.design.names)))
        x[:, columns] = spline.columns(points.astype(np.float64))
        estimate = self._estimate
        wald = self._reference.table(estimate.combine(x), np.sqrt(estimate.variances(x)), alpha)
        table: list[Floats] = [wald[k] for k in ("estimate", "std_error", "conf_low", "conf_high")]
        index = pd.Index(points, name=spline.argument)
        return pd.DataFrame(np.column_stack(table), index, BAND)

    @checked_options
    def plot(self, alpha: float = 0.05, ax: Axes | None = None, term: str | None = None) -> Axes:
        """Draw a ``pspline()`` term with its band or, if there is none, the coefficients.

        Parameters
        ----------
        alpha : float
            One minus the level of the band or the intervals.
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.
        term : str, optional
            As for `curve`.

        Examples
        --------
        >>> import medmodels as mm
        >>> wilms = mm.datasets.load("nwtco")
        >>> wilms["age"] = wilms["age"].where(wilms["in.subcohort"] | (wilms["rel"] == 1))
        >>> fit = mm.twophase("rel ~ pspline(age)", wilms, phase2="age", family="binomial")
        >>> fit.plot().get_ylabel()
        'Odds ratio (95% band)'
        """
        if term is None and not self._smooths:
            return super().plot(alpha, ax)
        curve = self.curve(term, alpha=alpha)
        effect = self._ratio or f"Effect on {self._frame.response_name}"
        rug = self._smooths[self._find_spline(term)].spline.sample
        label = f"{effect} ({100 * (1 - alpha):g}% band)"
        return band_plot(curve, rug, label, self._ratio is not None, ax)

    def _find_spline(self, term: str | None) -> str:
        block = self._frame.design.find_term(term) if isinstance(term, str) else None
        for label, smooth in self._smooths.items():
            if term in (None, smooth.spline.argument) or (block and block.label == label):
                return label
        if not self._smooths:
            raise DataError("The formula has no pspline() term.")
        raise DataError(f"term must be one of {listing(list(self._smooths))}, not {term!r}.")

    @property
    def _title(self) -> str:
        return f"Two-phase regression by {_TITLES[self.method]}"

    @property
    def _shown(self) -> Mask:
        return ~self._frame.penalised

    @property
    def _population(self) -> tuple[Indices, Floats] | None:
        cohort, phases = self._cohort, self._frame.phases
        assert phases
        if self.method == "ml" and not self._law.is_categorical:  # it needs no true strata
            choice = Choice(cohort.nodes.home, phases.validated, cohort.subjects.counts)
            if choice.depends_on(cohort.subjects.y, bar=3):
                return None
        return None if self.method == "weighted" else (cohort.seen, cohort.nodes.weights)

    def _likelihood(self) -> Likelihood:
        return SemiparametricML(self._cohort).likelihood

    def _setup(self) -> Facts:
        phases = self._frame.phases
        assert phases
        validated = f"{self.n_validated} of {self.nobs}, with {', '.join(phases.names)}"
        if partly := int(self._response.counts[phases.incomplete].sum()):
            validated += f"; {partly} with only some of them count as not validated"
        facts = super()._setup() | {"Validated": validated} | self._cohort.facts
        return facts | ({"Safeguards": "; ".join(self.safeguards)} if self.safeguards else {})

    def _statistics(self) -> Facts:
        curves = {
            label: f"{smooth.df:.2f} effective df (lambda {smooth.multiplier:.4g})"
            for label, smooth in self._smooths.items()
        }
        return curves | super()._statistics()

    def _glance(self) -> dict[str, Any]:
        return {"n_validated": self.n_validated, **super()._glance()}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        phases, outcome = self._frame.phases, self._response.outcome
        assert phases
        if self._smooths:
            raise DataError(
                "anova has no test for a penalised spline. To test a curve against a line, fit it "
                "with ns()."
            )
        kind = f"two-phase {self.family}, {self.method}, in {', '.join(sorted(phases.names))}"
        response = outcome.y, outcome.weights, phases.validated.astype(np.float64)
        return Comparable(
            kind,
            response,
            self._n_parameters,
            self.nobs,
            is_robust=True,
            has_baseline=self.family.name == "ordinal",
        )
