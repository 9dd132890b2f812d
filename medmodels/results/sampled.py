"""The results of a fit that draws from a posterior."""

from abc import abstractmethod
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import ConvergenceWarning, DataError, ModelWarning, listing
from medmodels.numerics.arrays import Floats
from medmodels.numerics.basis import Basis
from medmodels.numerics.estimate import Estimate
from medmodels.numerics.mcmc import Sample
from medmodels.numerics.mixing import measure_mixing
from medmodels.results.base import Results
from medmodels.results.comparison import Comparable
from medmodels.results.protocol import Sampling
from medmodels.results.summary import Facts, format_level
from medmodels.results.wald import Reference

# The limits of Vehtari et al. (2021).
_MAX_R_HAT = 1.01
_LEAST_EFFECTIVE = 400


@dataclass(frozen=True)
class Posterior:
    """Draws of named quantities, each as chains by draws, and how well the chains mixed.

    `diagnostics` also covers the quantities that were only checked.
    """

    values: Mapping[str, Floats]
    diagnostics: pd.DataFrame
    sample: Sample

    @classmethod
    def of(
        cls, sample: Sample, kept: Mapping[str, Floats], checked: Mapping[str, Floats]
    ) -> Posterior:
        shape = sample.points.shape[:2]
        varying = {name: v for name, v in {**kept, **checked}.items() if np.ptp(v) > 0}
        rows = [measure_mixing(draws.reshape(shape)) for draws in varying.values()]
        values = {name: draws.reshape(shape) for name, draws in kept.items()}
        return cls(values, pd.DataFrame(rows, list(varying), ["r_hat", "ess_bulk"]), sample)

    @property
    def unmixed(self) -> list[str]:
        table = self.diagnostics
        mixed = (table["r_hat"] < _MAX_R_HAT) & (table["ess_bulk"] > _LEAST_EFFECTIVE)
        return list(table.index[~mixed])

    def warnings(self) -> list[ModelWarning]:
        sample, found = self.sample, []
        if self.unmixed:
            found.append(
                f"The chains have not mixed for {listing(self.unmixed)}: R-hat must be under "
                f"{_MAX_R_HAT}, and the effective size over {_LEAST_EFFECTIVE}. Take more draws."
            )
        if sample.has_diverged:
            found.append(
                f"{sample.n_divergent} of the {len(sample.pooled)} draws diverged, so part of the "
                "posterior may be missing. Simplify the model."
            )
        return [ConvergenceWarning(message) for message in found]


def until_mixed(samples: Generator[Sample], describe: Callable[[Sample], Posterior]) -> Posterior:
    """The first of ever longer samples whose chains have mixed, or else the last."""
    with closing(samples):
        for posterior in map(describe, samples):
            if not posterior.unmixed:
                break
    return posterior


def estimate_of(basis: Basis, working: Floats) -> Estimate:
    """The posterior mean and covariance, from draws of the working coefficients."""
    mean = working.mean(axis=0)
    gaps = working - mean
    return Estimate(basis, basis.transform, mean, gaps.T @ gaps / (len(gaps) - 1))


def credible_limits(draws: Floats, alpha: float) -> Floats:
    """The two equal-tailed limits of each column."""
    Reference().critical(alpha)
    return np.asarray(np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0))


def describe_draws(draws: Floats, alpha: float) -> Floats:
    """For each column, a row of its mean, standard deviation and limits."""
    return np.column_stack([draws.mean(0), draws.std(0, ddof=1), *credible_limits(draws, alpha)])


@dataclass(frozen=True)
class _Credible(Reference):
    draws: Floats = field(kw_only=True)

    def table(
        self, estimates: Floats, errors: Floats, alpha: float, null: Floats | float = 0.0
    ) -> dict[str, Floats]:
        above, unknown = (self.draws > null).mean(axis=0), 0 * estimates
        low, high = credible_limits(self.draws, alpha) + unknown
        tail = 2 * np.minimum(above, 1 - above) + unknown
        exact = {"p_value": tail, "conf_low": low, "conf_high": high}
        return super().table(estimates, errors, alpha, null) | exact


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SampledResults(Results):
    """A posterior. See `Results` for what every fit has.

    Attributes
    ----------
    params, bse : Series
        Posterior means and standard deviations. Intervals are equal-tailed credible ones, and a
        p-value is twice the smaller posterior probability on either side of zero.
    draws : DataFrame
        By chain and draw.
    diagnostics : DataFrame
        ``r_hat`` and ``ess_bulk``, rank-normalised as in Vehtari et al. (2021).
    converged : bool
        Whether every R-hat is under 1.01, every effective size is over 400, and at most 0.5% of
        the draws diverged.
    """

    _posterior: Posterior

    @property
    @abstractmethod
    def _working_draws(self) -> Floats:
        """Those of the coefficients of `_estimate`."""

    @property
    def draws(self) -> pd.DataFrame:
        sizes = map(range, self._posterior.sample.points.shape[:2])
        index = pd.MultiIndex.from_product(list(sizes), names=["chain", "draw"])
        return pd.DataFrame({k: v.ravel() for k, v in self._posterior.values.items()}, index)

    @property
    def diagnostics(self) -> pd.DataFrame:
        return self._posterior.diagnostics.copy()

    def to_arviz(self) -> Any:
        """The `draws` as ArviZ's container, for its plots. It needs ArviZ.

        Examples
        --------
        >>> import medmodels as mm
        >>> doctors = mm.datasets.load("doctors")
        >>> fit = mm.carcinogenesis(
        ...     "cases ~ log1p(dose)", doctors, age=("age_start", "age_end"),
        ...     exposure="person_years", method="bayes", seed=1,
        ... )
        >>> fit.to_arviz().posterior["Intercept"].shape
        (4, 1000)
        """
        try:
            import arviz
        except ImportError as error:
            raise ImportError("to_arviz needs ArviZ: pip install arviz") from error
        # A slash would name a group, in ArviZ's tree.
        values = {k.replace("/", " over "): v.copy() for k, v in self._posterior.values.items()}
        return arviz.from_dict({"posterior": values})

    def _reference_for(self, contrasts: Floats | None = None) -> Reference:
        coef = self._working_draws @ self._estimate.transform.T
        return _Credible(draws=coef if contrasts is None else coef @ contrasts.T)

    def _table(self, alpha: float) -> list[list[str]]:
        level, diagnostics = format_level(alpha), self._posterior.diagnostics
        table = [["", "Mean", "SD", f"Lower {level}", f"Upper {level}", "R-hat", "ESS"]]
        for name, draws in self._posterior.values.items():
            cells = ["aliased", *[""] * 5]
            if name in diagnostics.index:
                numbers = describe_draws(draws.reshape(-1, 1), alpha)[0]
                decimals = max(0, 2 - int(np.floor(np.log10(numbers[1]))))
                cells = [f"{number:.{decimals}f}" for number in numbers]
                cells += map(
                    format, diagnostics.loc[[name]].to_numpy()[0], (".3f", ".0f"), strict=True
                )
            table.append([name, *cells])
        return table

    def _statistics(self) -> Facts:
        sample, checks = self._posterior.sample, self._glance()
        return {
            "Draws": "{} chains of {}".format(*sample.points.shape)
            + f", {sample.n_divergent} divergent",
            "Mixing": "R-hat at most {r_hat:.3f}, effective size at least {ess_bulk:.0f}".format(
                **checks
            ),
        }

    def _glance(self) -> dict[str, Any]:
        table = self._posterior.diagnostics
        return {"r_hat": table["r_hat"].max(), "ess_bulk": table["ess_bulk"].min()}

    @property
    def _sampling(self) -> Sampling:
        raise DataError("A posterior has its own draws, and is not bootstrapped.")

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        raise DataError("anova needs maximised likelihoods, and these fits are posteriors.")
