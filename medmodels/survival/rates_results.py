"""The results of `rates`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import checked_options, choose
from medmodels.results import Facts
from medmodels.survival.curves import Curves
from medmodels.survival.intervals import Interval
from medmodels.survival.partial_results import PartialResults


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RatesResults(PartialResults):
    """A rates model. It has all that `PartialResults` has.

    Its hazard is the mean number of events, and `resid` is the observed less the fitted number.
    """

    @cached_property
    def n_events(self) -> int:
        counts = self._frame.counts
        return round(float(self._observed.sum() if counts is None else self._observed @ counts))

    @checked_options
    def mean(
        self,
        newdata: Any = None,
        *,
        id: str | None = None,
        conf_type: str = "log",
        conf_int: float = 0.95,
    ) -> Curves:
        """The mean number of events by each time, with robust limits.

        Parameters
        ----------
        newdata, id, conf_int
            As in `CoxResults.survfit`.
        conf_type : {"log", "plain", "none"}
            The scale on which the pointwise limits are symmetric.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.rates("Surv(tstart, tstop, status) ~ treat", mm.datasets.load("cgd"), id="id")
        >>> fit.mean({"treat": ["placebo", "rIFN-g"]}).at(365)["mean"].round(2).tolist()
        [1.27, 0.42]
        """
        interval = Interval.read(conf_type, conf_int, top=np.inf)
        return self._curves("mean", newdata, id, interval, self._jumps(None, None))

    @checked_options
    def proportionality(self, terms: Any = None) -> pd.DataFrame:
        """For each term in turn, refit with its product with time, and test that by robust Wald.

        The work grows with the event times by a term's distinct values. `zph` is always quick.

        Parameters
        ----------
        terms : str or list of str, optional
            Those to test; by default all that have finite coefficients.

        Returns
        -------
        DataFrame
            The ``statistic``, ``df`` and ``p_value``; and for a term of one column, the ``slope``
            of its log ratio in a unit of time, with its ``se``. Interactions are left out.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.rates("Surv(tstart, tstop, status) ~ treat", mm.datasets.load("cgd"), id="id")
        >>> fit.proportionality().round(4)
               statistic  df  p_value   slope     se
        treat     0.8455   1   0.3578  0.0019  0.002
        """
        blocks, rows = self._frame.design.blocks, {}
        labels = [block.label for block in blocks]
        chosen = (
            labels
            if terms is None
            else [choose("terms", t, labels) for t in np.ravel(terms).tolist()]
        )
        changing = {b.variables[0].args[0] for b in blocks if b.variables[0].calls("tt")}
        for block in blocks:
            node, *others = block.variables
            if others or node in changing or node.calls("tt"):
                continue
            if block.label not in chosen or not self._estimate.estimable[block.columns].any():
                continue
            term = f"tt({node.text}, t - mean(t))"
            fit = self.update(f". ~ . + {term}")
            test, added = fit.wald_test(term), fit._frame.design.find_term(term)
            assert added
            slope = fit.tidy()[["estimate", "std_error"]].to_numpy()[added.columns]
            single = slope[0] if len(slope) == 1 else [np.nan] * 2
            rows[block.label] = test.statistic, test.df, test.pvalue, *single
        return pd.DataFrame(
            rows.values(), list(rows), ["statistic", "df", "p_value", "slope", "se"]
        )

    @property
    def _title(self) -> str:
        return "Rates model for recurrent events"

    @property
    def _ratio(self) -> str:
        return "Rate ratio"

    def _setup(self) -> Facts:
        return {name: fact for name, fact in super()._setup().items() if name != "Ties"}
