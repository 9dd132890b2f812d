"""Stepwise selection, by a criterion or by score tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose
from medmodels.numerics.arrays import Floats, Mask
from medmodels.numerics.threads import SERIAL_BLAS
from medmodels.results import FitTable, Reference, Results
from medmodels.selection.criteria import Judge
from medmodels.selection.outcome import Selection, fields_of
from medmodels.selection.plots import step_plot
from medmodels.selection.scores import ScoreTests
from medmodels.selection.space import Space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TERMS = 300


class Round(NamedTuple):
    """The moves that were open at one step, what each would give, and the one that was made."""

    moves: list[str]
    models: Mask
    columns: dict[str, Floats]
    best: int | None


@checked_options
def step(
    fit: Results,
    *,
    criterion: str | None = None,
    direction: str | None = None,
    keep: Any = None,
    start: Any = None,
    hierarchy: str = "single",
    alpha: float | None = None,
    folds: Any = None,
    seed: int | np.random.Generator | None = None,
) -> StepwiseSelection:
    """Add or drop terms one step at a time, all on the fit's rows and its scale.

    Parameters
    ----------
    fit, keep, folds, seed
        As in `best_subset`. No model is larger than `fit`.
    criterion : str, optional
        One of those of `best_subset`, with the same default; or "score", by which the term with the
        smallest p-value enters, and that with the largest leaves.
    direction : {"backward", "forward", "both"}, optional
        By default backward, or forward for score tests.
    start : str or list of str, optional
        The terms to start from, or a one-sided formula of them. By default the full model; or that
        of `keep`, going forward, or both ways by score tests.
    hierarchy : {"single", "multiple"}
        A term enters only after its margins; or it brings them along, and they are judged together.
        Likewise it leaves only after its interactions, or takes them with it.
    alpha : float, optional
        The level at which score tests let a term enter and stay; by default 0.05.

    Returns
    -------
    StepwiseSelection

    Examples
    --------
    >>> import medmodels as mm
    >>> lung = mm.datasets.load("lung")
    >>> full = mm.coxph("Surv(time, status) ~ age + sex + ph.ecog + wt.loss", lung)
    >>> mm.step(full, criterion="score").table.round(4)
            step  df  statistic  test_df  p_value
    0      start   0
    1  + ph.ecog   1    16.0998      1.0   0.0001
    2      + sex   2    11.0801      1.0   0.0009
    """
    with SERIAL_BLAS:
        space = Space(fit, keep)
        judge = Judge(space, criterion, folds, seed)
        by_score = judge.name == "score"
        if alpha is not None and not by_score:
            raise DataError("alpha= is for criterion='score'.")
        if (n_free := int((~space.kept).sum())) > MAX_TERMS:
            raise DataError(
                f"{n_free:,} terms are past the limit of {MAX_TERMS} for step. Use penalized."
            )
        direction = ("forward" if by_score else "backward") if direction is None else direction
        choose("direction", direction, ("backward", "forward", "both"))
        is_single = choose("hierarchy", hierarchy, ("single", "multiple")) == "single"
        model = space.read("start", start)
        if start is None and (direction == "backward" or (direction == "both" and not by_score)):
            model = np.ones_like(model)
        walk = _Walk(space, judge, direction, is_single)
        first: dict[str, float] = {}
        if by_score:
            Reference().critical(alpha := 0.05 if alpha is None else alpha)
            rounds = walk.by_tests(model, alpha)
        else:
            first[judge.label] = float(judge(model[None])[0])
            rounds = walk.by_criterion(model)

    made = [(own, own.best) for own in rounds if own.best is not None]
    models = np.array([model, *(own.models[best] for own, best in made)])
    columns = {
        "step": ["start", *(own.moves[best] for own, best in made)],
        "df": space.columns(models).sum(axis=1),
    }
    for name in rounds[0].columns:
        values = (own.columns[name][best] for own, best in made)
        columns[name] = np.array([first.get(name, np.nan), *values])
    facts = {
        "Search": f"{direction}, from {'the full model' if model.all() else space.text(model)}"
    }
    facts |= {"Criterion": f"score tests at {alpha:g}"} if by_score else judge.facts
    return StepwiseSelection(
        **fields_of(space, models[-1], facts),
        warnings=tuple(judge.warnings),
        _columns=columns,
        _rounds=rounds,
    )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class StepwiseSelection(Selection):
    """The steps of a search. See `Selection` for its other attributes.

    The table has each ``step``, the number of coefficients after it as ``df``, and the criterion;
    or the score test's ``statistic``, ``test_df`` and ``p_value``.

    Attributes
    ----------
    trials : DataFrame
        The same for every move that was weighed, by the step that it would have been.
    """

    _title = "Stepwise selection"

    _rounds: list[Round]

    @property
    def trials(self) -> pd.DataFrame:
        tables = {k: pd.DataFrame(own.columns, own.moves) for k, own in enumerate(self._rounds, 1)}
        return FitTable(pd.concat(tables, names=["step", "move"]))

    @checked_options
    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the criterion or the p-value of each step, among those of the moves passed over.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lm("bwt ~ age + lwt + smoke", mm.datasets.load("birthwt"))
        >>> mm.step(fit).plot().get_xlabel()
        'AIC'
        """
        label, values = list(self._columns.items())[-1]
        others = [own.columns[label] for own in self._rounds]
        return step_plot(self._columns["step"], values, others, label, ax)

    @property
    def _shown(self) -> Sequence[int]:
        return range(len(self._columns["step"]))


@dataclass(frozen=True)
class _Walk:
    space: Space
    judge: Judge
    direction: str
    is_single: bool

    def by_criterion(self, model: Mask) -> list[Round]:
        rounds, (value,) = [], self.judge(model[None])
        if np.isnan(value):
            raise DataError(f"The search cannot start. {next(iter(self.judge.failures.values()))}")
        while True:
            names, models = self._moves(model)
            values = self.judge(models)
            better = np.flatnonzero(values < value - 1e-10 * abs(value))
            best = int(better[values[better].argmin()]) if len(better) else None
            rounds.append(Round(names, models, {self.judge.label: values}, best))
            if best is None:
                return rounds
            model, value = models[best], values[best]

    def by_tests(self, model: Mask, alpha: float) -> list[Round]:
        """A term leaves before another enters. No model is entered twice, so the walk ends."""
        rounds, seen, tests = [], set(), ScoreTests(self.space, self.judge.failures)
        while True:
            seen.add(model.tobytes())
            names, models = self._moves(model)
            columns = tests.between(model, models)
            p, adds = columns["p_value"], models.sum(axis=1) > model.sum()
            is_new = np.array([other.tobytes() not in seen for other in models], dtype=bool)
            leaving, entering = is_new & ~adds & (p > alpha), is_new & adds & (p <= alpha)
            best = None
            if leaving.any():
                best = int(np.where(leaving, p, 0).argmax())
            elif entering.any():  # p-values can underflow
                best = int(np.lexsort((-columns["statistic"], np.where(entering, p, 2)))[0])
            rounds.append(Round(names, models, columns, best))
            if best is None:
                return rounds
            model = models[best]

    def _moves(self, model: Mask) -> tuple[list[str], Mask]:
        space, names, models = self.space, [], []
        for term in np.flatnonzero(~space.kept).tolist():
            is_in = model[term]
            changed = space.needs[:, term] & model if is_in else space.needs[term] & ~model
            is_open = self.direction != ("forward" if is_in else "backward")
            if is_open and (changed.sum() == 1 or not self.is_single):
                sign, terms = "-" if is_in else "+", np.flatnonzero(changed)
                names.append(" ".join(f"{sign} {space.labels[t]}" for t in terms))
                models.append(model ^ changed)
        return names, np.array(models, dtype=bool).reshape(-1, len(model))
