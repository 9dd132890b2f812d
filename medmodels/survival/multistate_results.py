"""The results of `multistate`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.formula import Frame, label_of, new_rows
from medmodels.numerics.arrays import Floats, Indices, tally
from medmodels.results import Comparable, Customs, Facts, Held, Results
from medmodels.results.likelihood import HasLikelihood
from medmodels.results.links import Link
from medmodels.survival.cox_results import CoxResults
from medmodels.survival.curves import Curves
from medmodels.survival.intervals import Interval
from medmodels.survival.keys import Level, cross_levels
from medmodels.survival.prediction import exp
from medmodels.survival.profiles import complete_rows, levels_of
from medmodels.survival.proportionality import ProportionalityTest
from medmodels.survival.timeline import read_times, slack
from medmodels.survival.transition_curves import Backward, Forward, Intensities
from medmodels.survival.transitions import Transitions

_MAX_PROFILES = 1_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class MultistateResults(Results, HasLikelihood):
    """Cox models of several transitions. See `Results` for what every fit has.

    Attributes
    ----------
    params : Series
        Each is named by its transitions and its column, as in ``well -> ill:age``.
    transitions : DataFrame
        For each, the rows ``at_risk``, their ``events``, and those ``censored`` for it.
    llf, aic, bic, tests, robust
        As in `CoxResults`, for all the transitions together.
    """

    _customs = Customs(by_likelihood=True)

    _cox: CoxResults  # of the stacked rows
    _rows: Frame
    _moves: Transitions
    _origins: tuple[Indices, Indices]  # each stacked row's own row and transition

    @property
    def llf(self) -> float:
        return self._cox.llf

    @property
    def tests(self) -> pd.DataFrame:
        return self._cox.tests

    @property
    def robust(self) -> bool:
        return self._cox.robust

    @property
    def transitions(self) -> pd.DataFrame:
        rows, events = self._counts
        columns = {"at_risk": rows, "events": events, "censored": rows - events}
        return pd.DataFrame(columns, pd.Index(self._moves.names, name="transition"), dtype=np.int64)

    @checked_options
    def transition_probabilities(
        self,
        newdata: Any = None,
        *,
        state: Any = None,
        start: float | None = None,
        horizon: float | None = None,
        conf_type: str = "log-log",
        conf_int: float = 0.95,
        ctype: int = 1,
        variance: str = "delta",
    ) -> Curves:
        """The chance of being in each state, for given covariates, by Aalen and Johansen.

        Parameters
        ----------
        newdata
            A row for each profile, unless the model has no terms.
        state : str or list of str, optional
            The state to start from; by default the first. A list gives a curve for each.
        start : float, optional
            The time at which the subject is in it; by default the origin.
        horizon : float, optional
            Fix the later time, and let the earlier one run from `start` to it. The curves then show
            how the outlook changes for one who is still in `state`.
        conf_type, conf_int
            As in `CoxResults.survfit`. The errors are by the delta method, or robust if the fit is.
        ctype : {1, 2}
            Breslow's jumps of the hazards, as in R, or Efron's.
        variance : {"delta", "aalen"}
            The second is the model-based one of Andersen et al. (1993) and mstate. It is the
            smaller, and too small where the jumps are large.

        Examples
        --------
        >>> import medmodels as mm
        >>> pbc = mm.datasets.load("pbc")
        >>> fit = mm.multistate("Surv(time, status) ~ age", pbc)
        >>> fit.transition_probabilities({"age": [40]}).at(3650)["probability"].round(2).tolist()
        [0.48, 0.15, 0.36]
        """
        interval, moves = Interval.read(conf_type, conf_int), self._moves
        if self._cox._follow_up.start is None and np.isin(moves.targets, moves.sources).any():
            raise DataError(
                "Every stay is timed from zero, as in a model whose clock is reset. Transition "
                "probabilities need Surv(start, stop, state), in time since the start of the study."
            )
        listed = [moves.states[0]] if state is None else np.ravel(state).tolist()
        names = list(
            dict.fromkeys(choose("state", label_of(name), moves.states) for name in listed)
        )
        if newdata is None and not (self._rows.terms.products or self._rows.offset is not None):
            newdata = pd.DataFrame(index=[0])
        rows, kinds = complete_rows(self._rows, newdata, True), np.arange(len(moves.names))
        if not 0 < len(rows.x) * len(names) <= _MAX_PROFILES:
            raise DataError(f"Ask for 1 to {_MAX_PROFILES:,} profiles and states at a time.")
        window, jumps, profiles = self._window(start, horizon), self._cox._jumps(ctype, None), []
        margin = slack(self._cox._follow_up.times, np.array(window))
        assert rows.offset is not None
        for i, offset in enumerate(rows.offset):
            x = moves.columns(rows.x, 0 * kinds + i, kinds)
            strata = moves.strata(kinds, 0 if rows.strata is None else rows.strata[i])
            # An event at time zero is after the origin.
            first = -np.inf if start is None else window[0] + margin
            profiles.append(
                Intensities.of(jumps, moves, x, offset, strata, (first, window[1] + margin))
            )
        lag = ("delta", "aalen").index(choose("variance", variance, ("delta", "aalen")))
        if lag and self.robust:
            raise DataError("Aalen's variance assumes independent rows, and this fit is robust.")
        kind = Forward if horizon is None else Backward
        span = f"at time {window[0]:g}" if horizon is None else f"at each time, to {window[1]:g}"
        return Curves(
            _title="Transition probabilities",
            _setup={"Model": self._call.text(self.formula), "From": f"{', '.join(names)}, {span}"},
            _estimates=kind(jumps, moves, profiles, [*map(moves.states.index, names)], window, lag),
            _levels=cross_levels(levels_of(rows), [Level.of("from", names)] * (len(names) > 1)),
            _interval=interval,
            _is_stacked=True,
        )

    def basehaz(self) -> pd.DataFrame:
        """Each transition's cumulative hazard where the formula's columns are zero.

        Returns
        -------
        DataFrame
            The ``transition``, ``hazard`` and ``time``, and ``strata`` if there are any.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.multistate("Surv(time, status) ~ edema", mm.datasets.load("pbc"))
        >>> fit.basehaz().groupby("transition")["hazard"].max().round(2).tolist()
        [0.12, 0.84]
        """
        moves, (strata, times, hazard) = self._moves, self._cox._predictor.baseline_table(False)
        own, baselines = np.divmod(strata, moves.n_baselines)
        kinds, places = np.nonzero(baselines == moves.baselines[:, None])
        factors = exp(np.append(self._estimate.finite, 0)[moves.places[:, -1]])
        columns = {
            "transition": np.take(moves.names, kinds),
            "hazard": hazard[places] * factors[kinds],
            "time": times[places],
        }
        if groups := self._rows.strata:
            columns["strata"] = np.take(groups.factor.labels, own[places])
        return pd.DataFrame(columns)

    @checked_options
    def predict(self, newdata: Any = None, type: str = "lp") -> pd.Series[float]:
        """The linear predictor of each transition, relative to columns of zero.

        Parameters
        ----------
        newdata : optional
            By default each fitted row, for the transitions from its state.
        type : {"lp", "risk"}
            The second is the exponential.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.multistate("Surv(time, status) ~ edema", mm.datasets.load("pbc"))
        >>> fit.predict({"edema": [1]}, "risk").round(1).tolist()
        [1.5, 9.2]
        """
        rows, moves = new_rows(self._rows, newdata, with_strata=False), self._moves
        places, kinds = self._origins
        if newdata is not None:
            kinds, places = np.divmod(np.arange(len(moves.names) * len(rows.x)), len(rows.x))
        values = self._estimate.combine(moves.columns(rows.x, places, kinds))
        values += 0 if rows.offset is None else rows.offset[places]
        if choose("type", type, ("lp", "risk")) == "risk":
            values = exp(values)
        if newdata is None:
            return pd.Series(values[self._by_transition[0]], self._by_transition[1])
        table = rows.spread(values.reshape(len(moves.names), -1).T)
        index = [rows.index.to_flat_index(), pd.Index(moves.names, name="transition")]
        return pd.Series(table.ravel(), pd.MultiIndex.from_product(index))

    @checked_options
    def residuals(self, type: str = "martingale") -> pd.Series[float] | pd.DataFrame:
        """Residuals by row and by the transitions from its state.

        Parameters
        ----------
        type : {"martingale", "deviance", "score", "dfbeta", "dfbetas", "schoenfeld", "scaledsch"}
            As in `coxph`. The last two are by event.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.multistate("Surv(time, status) ~ edema", mm.datasets.load("pbc"))
        >>> fit.residuals().shape
        (836,)
        """
        found, (order, index) = self._cox.residuals(type), self._by_transition
        return found if type in ("schoenfeld", "scaledsch") else found.iloc[order].set_axis(index)

    @checked_options
    def zph(
        self, transform: str | Callable[[Floats], Floats] = "km", terms: bool = True
    ) -> ProportionalityTest:
        """Test whether each effect on each transition changes with time, as `CoxResults.zph` does.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.multistate("Surv(time, status) ~ edema", mm.datasets.load("pbc"))
        >>> fit.zph("log").table.index.tolist()
        ['event-free -> 1:edema', 'event-free -> 2:edema', 'GLOBAL']
        """
        return self._cox.zph(transform, terms)

    def _window(self, start: float | None, horizon: float | None) -> tuple[float, float]:
        times = self._cox._follow_up.times
        limits: list[float] = []
        for name, given, default in (
            ("start", start, min(0, times[0])),
            ("horizon", horizon, times[-1]),
        ):
            limits += [default] if given is None else read_times(given, name).tolist()
        if len(limits) != 2 or not limits[0] < limits[1] <= times[-1] + slack(
            times, np.array(limits)
        ):
            raise DataError(
                f"start must be one time before the horizon, which is {times[-1]:g} at most."
            )
        return float(limits[0]), float(limits[1])

    @property
    def _by_transition(self) -> tuple[Indices, pd.MultiIndex]:
        """The stacked rows in the data's order, and their labels."""
        (rows, kinds), names = self._origins, pd.Index(self._moves.names, name="transition")
        order = rows.argsort(kind="stable")
        labels = self._rows.rows.labels.to_flat_index()[rows[order]]
        transitions = pd.CategoricalIndex(
            pd.Categorical.from_codes(kinds[order], names), name=names.name
        )
        return order, pd.MultiIndex.from_arrays([labels, transitions])

    @property
    def _counts(self) -> tuple[Floats, Floats]:
        """Each transition's rows at risk, and its events."""
        kinds, counts, died = self._origins[1], self._cox._frame.counts, self._cox._observed
        return tally(kinds, counts), tally(kinds, died if counts is None else died * counts)

    @property
    def _n_parameters(self) -> int:
        return self._estimate.basis.rank

    @property
    def _sample_size(self) -> int:
        return self._cox.n_events

    @property
    def _title(self) -> str:
        return "Multistate Cox model"

    @property
    def _ratio(self) -> str:
        return "Hazard ratio"

    @property
    def _link(self) -> Link:
        return self._cox._link

    def _setup(self) -> Facts:
        moves, facts = self._moves, self._cox._setup()
        lines = zip(moves.names, *self._counts, strict=True)
        own = {name: f"{events:.0f} events in {rows:.0f} rows" for name, rows, events in lines}
        groups = (np.flatnonzero(moves.baselines == i) for i in range(moves.n_baselines))
        if shared := [" and ".join(moves.names[j] for j in own) for own in groups if len(own) > 1]:
            facts["Shared baseline"] = "; ".join(shared)
        return {"Events": facts.pop("Events"), **own, **facts}

    def _statistics(self) -> Facts:
        return self._cox._test_facts()

    def _glance(self) -> dict[str, Any]:
        return {"n_events": self._cox.n_events, "llf": self.llf, "aic": self.aic, "bic": self.bic}

    def _comparable(self, unrestricted: bool = False) -> Comparable:
        part = self._cox._comparable()
        return part._replace(kind=f"Multistate {part.kind}, baselines {self._moves.baselines}")

    def _held(self, contrasts: Floats) -> Held | None:
        return self._cox._held(contrasts)

    @property
    def _sources(self) -> Sequence[Frame]:
        return (self._rows,)

    def _outcomes(self, x: Floats) -> Mapping[str, Floats]:
        moves, rows = self._moves, np.arange(len(x))
        return {
            name: moves.columns(x, rows, np.full(len(x), kind))
            for kind, name in enumerate(moves.names)
        }
