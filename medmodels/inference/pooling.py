"""Rubin's rules for fits to multiply imputed data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from medmodels.errors import DataError, ModelWarning, checked_options, listing, positive
from medmodels.formula import Frame
from medmodels.inference.terms import check_regression
from medmodels.numerics._symmetric import invert
from medmodels.numerics.arrays import Floats, Mask
from medmodels.results import Comparable, Facts, Reference, Results, Test
from medmodels.results.links import Link


@checked_options
def pool(fits: Iterable[Results], *, df_complete: float | None = None) -> PooledResults:
    """Combine the fits of one model to several imputed data sets.

    Parameters
    ----------
    fits : list of Results
        Two or more, of any regression family.
    df_complete : float, optional
        The degrees of freedom without missing data. By default those of each estimate in the fits
        themselves, which are infinite where they use normal tests.

    Returns
    -------
    PooledResults

    References
    ----------
    Barnard and Rubin (1999), Biometrika 86, 948-955. Li, Raghunathan and Rubin (1991), Journal of
    the American Statistical Association 86, 1065-1073.

    Examples
    --------
    >>> import medmodels as mm
    >>> first = {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.8, 5.3]}
    >>> second = {"x": [1, 2, 3, 4, 5], "y": [1.2, 1.9, 3.4, 3.8, 4.6]}
    >>> mm.pool([mm.lm("y ~ x", data) for data in (first, second)]).df.round(2)
    Intercept    1.03
    x            0.56
    dtype: float64
    """
    fits = tuple(fits) if isinstance(fits, Iterable) else ()
    if len(fits) < 2:
        raise DataError("pool takes a list of two or more fits, one for each imputed data set.")
    for fit in fits:
        check_regression(fit, "Rubin's rules")
        _check_alike(fits[0], fit)
    if df_complete is not None and df_complete != np.inf:
        positive("df_complete", df_complete)

    # The first fit's coordinates are well conditioned for all of them.
    first, kept = fits[0]._estimate, ~fits[0]._estimate.basis.aliased
    transform = first.transform[:, first.transform.any(axis=0)]
    changes = [np.linalg.solve(transform[kept], fit._estimate.transform[kept]) for fit in fits]
    pairs = list(zip(changes, (fit._estimate for fit in fits), strict=True))
    points = np.array([change @ own.working for change, own in pairs])
    within = np.mean([change @ own.working_cov @ change.T for change, own in pairs], axis=0)
    gaps, m = points - points.mean(axis=0), len(fits)
    between = (1 + 1 / m) * gaps.T @ gaps / (m - 1)
    warnings = {str(warning): warning for fit in fits for warning in fit.warnings}
    if not between.any():
        warnings[""] = ModelWarning(
            "All the fits are the same. Were the data imputed anew for each?"
        )
    if len(sizes := sorted({len(fit._frame.rows.all_labels) for fit in fits})) > 1:
        message = f"The data sets have {listing(sizes)} rows. Are they imputations of one sample?"
        warnings[message] = ModelWarning(message)
    return PooledResults(
        _call=fits[0]._call,
        _frame=fits[0]._frame,
        _estimate=replace(
            first, transform=transform, working=points.mean(axis=0), working_cov=within + between
        ),
        _fits=fits,
        _between=between,
        _df_complete=df_complete,
        converged=all(fit.converged for fit in fits),
        iterations=max(fit.iterations for fit in fits),
        warnings=tuple(warnings.values()),
    )


def _check_alike(first: Results, fit: Results) -> None:
    ours, theirs = first._frame, fit._frame
    if isinstance(fit, PooledResults):
        raise DataError("These fits are pooled already. Pool all the original ones at once.")
    calls = dict.fromkeys(f"{f._text}, {f._link.name} link" for f in (first, fit))
    if len(calls) > 1:
        raise DataError(f"The fits must be of one model, not {' and '.join(calls)}.")
    if fit._estimate.divergence:
        raise DataError(f"One of the fits has an infinite estimate. {fit.warnings[-1]}")
    masks = first._estimate.estimable, fit._estimate.estimable
    if ours.design.names != theirs.design.names or not np.array_equal(*masks):
        odd = first.bse.dropna().index.symmetric_difference(fit.bse.dropna().index).tolist()
        raise DataError(
            f"The fits differ in their coefficients: {listing(odd) or 'in their order'}. Give "
            "every imputed data set the same levels."
        )
    nodes = *ours.design.variables, ours.formula.response
    changed = [node.text for node in ours.memory.differences(theirs.memory, nodes)]
    pairs = zip(ours.design.blocks, theirs.design.blocks, strict=True)
    if changed := changed + [a.label for a, b in pairs if a.prebuilt != b.prebuilt]:
        raise DataError(
            f"{changed[0]} learns from the data, and differently in each imputed set, so its "
            "coefficients differ in meaning. Fix its knots, centre or scale in the formula."
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PooledResults(Results):
    """Pooled estimates. They have the tests and tables of `Results`, `anova` and `emmeans`.

    Attributes
    ----------
    df : Series
        Barnard and Rubin's degrees of freedom.
    missing_information : DataFrame
        For each coefficient, the variance ``within`` and ``between`` the imputations; the relative
        increase ``riv``; the share of the variance ``lambda``; and the fraction of information
        ``fmi`` that is missing.
    n_imputations : int
        The number of fits.
    """

    _fits: Sequence[Results]
    _between: Floats  # with its factor for finitely many
    _df_complete: float | None

    @property
    def n_imputations(self) -> int:
        return len(self._fits)

    @property
    def df(self) -> pd.Series[float]:
        return self._df_by_term()

    @property
    def missing_information(self) -> pd.DataFrame:
        share, total = self._shares(self._estimate.transform), self._estimate.se**2
        df, m = self.df.to_numpy(), self.n_imputations
        columns = {
            "within": total * (1 - share),
            "between": total * share / (1 + 1 / m),
            "riv": share / (1 - share) + 0 * total,
            "lambda": share + 0 * total,
            "fmi": share + (1 - share) * 2 / (df + 3),
        }
        return pd.DataFrame(columns, self._frame.design.names)

    def predict(self, newdata: Any = None, type: Any = None) -> NoReturn:
        """Not available: pooled coefficients belong to no one data set. Use `emmeans`."""
        raise DataError("A pooled fit has no rows of its own. For pooled means, use emmeans.")

    def residuals(self, type: Any = None) -> NoReturn:
        """Not available: each of the fits has its own."""
        raise DataError("A pooled fit has no rows of its own. Take the residuals of each fit.")

    def update(
        self, formula: str = ". ~ .", data: Any = None, options: Mapping[str, Any] | None = None
    ) -> NoReturn:
        """Not available: update each of the fits, and pool them."""
        raise DataError("Update each of the fits, and pool them again.")

    def _shares(self, working: Floats) -> Floats:
        """Of each row's variance, the part that comes from the missing data."""
        total = np.vecdot(working @ self._estimate.working_cov, working)
        return np.asarray(
            np.vecdot(working @ self._between, working) / np.where(total > 0, total, 1)
        )

    def _df(self, share: Any, complete: Sequence[Any], large: Any) -> Any:
        """Barnard and Rubin's, from the fits' own and the reciprocal of a `large` sample's."""
        df = self._df_complete or np.mean([np.inf if k is None else k for k in complete], axis=0)
        observed = (1 - share) * (1 - 2 / (df + 3)) * df
        with np.errstate(divide="ignore"):
            return 1 / (large + 1 / observed)

    def _reference_for(self, contrasts: Floats | None = None) -> Reference:
        transform = self._estimate.transform
        share = self._shares(transform if contrasts is None else contrasts @ transform)
        complete = [fit._reference_for(contrasts).df for fit in self._fits]
        return Reference(self._df(share, complete, share**2 / (self.n_imputations - 1)))

    def _joint_test(self, contrasts: Floats, values: Floats | float = 0.0) -> Test:
        """The test D1 of Li et al. (1991), which takes all its parts to lack equal information."""
        estimate, k, m = self._estimate, len(contrasts), self.n_imputations
        working = contrasts @ estimate.transform
        between = working @ self._between @ working.T
        within = working @ estimate.working_cov @ working.T - between
        riv, t = np.trace(invert(within) @ between) / k, k * (m - 1)
        large = 2 * (riv / (1 + riv)) ** 2 / (t + t / k)
        if t > 4 and k > 1:
            large = riv**2 / (4 * riv**2 + (t - 4) * (riv + 1 - 2 / t) ** 2)
        complete = [fit._joint_reference(contrasts).df for fit in self._fits]
        reference = Reference(min(float(self._df(riv / (1 + riv), complete, large)), 1e10))
        return reference.joint_test(working @ estimate.working - values, (1 + riv) * within)

    @property
    def _text(self) -> str:
        return f"pool({self.n_imputations} of {super()._text})"

    @property
    def _ratio(self) -> str | None:
        return self._fits[0]._ratio

    @property
    def _shown(self) -> Mask | None:
        return self._fits[0]._shown

    @property
    def _link(self) -> Link:
        return self._fits[0]._link

    @property
    def _sources(self) -> Sequence[Frame]:
        return [frame for fit in self._fits for frame in fit._sources]

    def _of_parameter(self, name: Any) -> tuple[Sequence[Frame], Mask]:
        parts = [fit._of_parameter(name) for fit in self._fits]
        return [frame for frames, _ in parts for frame in frames], parts[0][1]

    def _outcomes(self, x: Floats) -> Mapping[str, Floats]:
        return self._fits[0]._outcomes(x)

    @property
    def _title(self) -> str:
        return f"{self._fits[0]._title}, pooled by Rubin's rules"

    def _setup(self) -> Facts:
        tests = "t, with Barnard and Rubin's degrees of freedom"
        return {"Imputations": str(self.n_imputations), "Tests": tests}

    def _statistics(self) -> Facts:
        fmi = self.missing_information["fmi"]
        return {"Missing information": f"from {fmi.min():.3f} to {fmi.max():.3f}"}

    def _glance(self) -> dict[str, Any]:
        return {"n_imputations": self.n_imputations}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        raise DataError("Pooled fits have no likelihood. Use anova or wald_test on the larger one.")
