"""The results of `ods`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.numerics._rows import group_sums
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.results import Comparable, Facts
from medmodels.results.protocol import Sampling
from medmodels.sampling.maximum import Likelihood
from medmodels.sampling.sample_results import SampleResults
from medmodels.sampling.samples import EmpiricalLikelihood, Samples
from medmodels.sampling.subjects import Subjects


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class ODSResults(SampleResults):
    """A regression on an outcome-dependent sample. It has all that `SampleResults` has.

    Attributes
    ----------
    intervals : DataFrame
        For each interval or category of the outcome, in each level of the auxiliary: its rows in
        the random sample (``n_srs``) and the supplement (``n_supplement``), and its
        ``probability`` in the population. That has a ``std_error`` where there are both samples.
    masses : Series
        The estimated distribution of the covariates in the population: a probability for each
        row, summing to 1 in each level of the auxiliary.
    cov_naive : DataFrame
        The inverse of the information, in place of the sandwich.
    """

    _subjects: Subjects
    _samples: Samples
    _totals: Floats
    _bread: Floats

    @property
    def masses(self) -> pd.Series[float]:
        return self._by_row(self._masses)

    @property
    def cov_naive(self) -> pd.DataFrame:
        return self._by_terms(replace(self._estimate, working_cov=self._bread).cov)

    @property
    def intervals(self) -> pd.DataFrame:
        samples, subjects, frame = self._samples, self._subjects, self._frame
        levels, places, shares = samples.levels, samples.places, self._shares
        has_error = (places >= 0) & (samples.random_sizes[:, None] > 0)
        log_errors = np.sqrt(np.abs(self._estimate.working_cov.diagonal()))[places]
        columns = {
            "n_srs": samples.random.astype(np.int64),
            "n_supplement": samples.sizes.astype(np.int64),
            "probability": shares,
            "std_error": np.where(has_error, shares * log_errors, np.nan),
        }
        index: pd.Index[Any] = pd.Index(subjects.law.labels, name=frame.response_name)
        if frame.lists["auxiliary"]:
            index = pd.MultiIndex.from_product([pd.Index(levels.labels, name="level"), index])
        return pd.DataFrame({name: values.ravel() for name, values in columns.items()}, index)

    @property
    def _sampling(self) -> Sampling:
        """Each level's random sample and each of its supplements keep their sizes."""
        samples = self._samples
        parts = np.where(samples.is_random, 0, 1 + self._subjects.intervals)
        return Sampling(None, samples.levels.codes * (1 + samples.sizes.shape[1]) + parts)

    @cached_property
    def _shares(self) -> Floats:
        """Each interval's probability, in each level."""
        frame, levels = self._frame, self._samples.levels
        weighted = self._probabilities(frame.x, frame.offset) * self._masses[:, None]
        return group_sums(weighted, levels.codes, len(levels.levels))

    @cached_property
    def _masses(self) -> Floats:
        masses, levels = self._subjects.counts / self._totals, self._samples.levels.codes
        return masses / tally(levels, masses)[levels]

    @property
    def _title(self) -> str:
        return "Outcome-dependent sample, by empirical likelihood"

    @property
    def _population(self) -> tuple[Indices, Floats] | None:
        samples = self._samples
        if not (samples.sizes.any() and samples.random_sizes.all()):
            return None
        return np.arange(len(self._totals)), samples.weights(self._subjects, self._shares)

    def _likelihood(self) -> Likelihood:
        return EmpiricalLikelihood(self._subjects, self._samples).likelihood

    def _setup(self) -> Facts:
        samples, name = self._samples, self._frame.response_name
        sizes = samples.sizes.sum(axis=0).tolist()
        supplements = [
            f"{n:.0f} with {self._law.describe(k, name)}" for k, n in enumerate(sizes) if n
        ]
        facts = {
            "Random sample": f"{samples.random_sizes.sum():.0f}",
            "Supplements": "; ".join(supplements) or "none",
        }
        if names := self._frame.lists["auxiliary"]:
            facts["Drawn within"] = f"{len(samples.sizes)} levels of {', '.join(names)}"
        return super()._setup() | facts

    def _glance(self) -> dict[str, Any]:
        return {"n_srs": round(self._samples.random_sizes.sum()), **super()._glance()}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        samples, outcome = self._samples, self._response.outcome
        kind = f"outcome-dependent {self.family}, sampled by {', '.join(self._law.labels)}"
        design = (2 * samples.levels.codes + samples.is_random).astype(np.float64)
        return Comparable(
            kind,
            (outcome.y, outcome.weights, design),
            self._n_parameters,
            self.nobs,
            self.llf,
            has_baseline=self.family.name == "ordinal",
        )
