"""What every model with random effects says of its groups."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from medmodels.errors import DataError, checked_options, choose, listing
from medmodels.formula import Frame, NewRows
from medmodels.numerics.arrays import Floats, Indices
from medmodels.results.components import Components
from medmodels.results.plots import caterpillar_plot
from medmodels.results.summary import Facts
from medmodels.results.wald import Reference

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class HasRandomEffects(ABC):
    """A part of their results."""

    _frame: Frame
    _components: Components

    @property
    @abstractmethod
    def _effects(self) -> list[Floats]:
        """By factor, those of each of the solver's groups."""

    @property
    @abstractmethod
    def _effect_covs(self) -> list[Floats]: ...

    @property
    def cov_re(self) -> pd.DataFrame:
        return self._components.cov_frame()

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        effects, found = self._components.effects, {}
        for f in effects.as_written:
            index, groups = self._components.in_order(f)
            found[str(index.name)] = pd.DataFrame(
                self._effects[f][groups], index, effects.factors[f].names
            )
        return found

    @property
    def random_effects_cov(self) -> dict[str, Floats]:
        components, covs, found = self._components, self._effect_covs, {}
        for f in components.effects.as_written:
            index, groups = components.in_order(f)
            found[str(index.name)] = covs[f][groups]
        return found

    @property
    def n_groups(self) -> dict[str, int]:
        effects = self._components.effects
        groupings = effects.structure.groupings
        return {effects.factors[f].groups.name: groupings[f].n_levels for f in effects.as_written}

    @property
    def singular(self) -> bool:
        return bool(self._boundary_notes())

    @checked_options
    def plot_effects(self, group: str | None = None, alpha: float = 0.05) -> list[Axes]:
        """Draw a caterpillar plot: each group's predicted effects, in order, with intervals.

        Parameters
        ----------
        group : str, optional
            The grouping factor; by default the first.
        alpha : float
            One minus the level of the intervals, which come from the conditional variances.

        Examples
        --------
        >>> import medmodels as mm
        >>> fit = mm.lmer("Reaction ~ Days + (Days | Subject)", mm.datasets.load("sleepstudy"))
        >>> [ax.get_xlabel() for ax in fit.plot_effects()]
        ['Intercept', 'Days']
        """
        effects = self.random_effects
        name = next(iter(effects)) if group is None else choose("group", group, effects)
        errors = np.sqrt(self.random_effects_cov[name].diagonal(axis1=1, axis2=2))
        values, margins = effects[name].to_numpy(), Reference().critical(alpha) * errors
        return caterpillar_plot(effects[name], values - margins, values + margins)

    def _random_part(self, rows: NewRows) -> Floats:
        eta = np.zeros(len(rows.x))
        for f, factor in enumerate(self._components.effects.factors):
            eta += np.vecdot(factor.columns(rows.random), self._group_effects(rows, f))
        return eta

    def _group_effects(self, rows: NewRows, f: int) -> Floats:
        """For each row, those of its group in one factor."""
        effects: Floats = self._effects[f][self._components.effects.factors[f].first_copies]
        return effects[self._group_codes(rows, f)]

    def _group_codes(self, rows: NewRows, f: int) -> Indices:
        factor = self._components.effects.factors[f]
        labels = known = factor.groups.factor
        if (given := rows.groups[factor.terms[0]]) is not known:
            labels = given.with_levels(known.levels)
        if (new := labels.codes < 0).any():
            unseen = replace(given, codes=given.codes[new]).without_empty().labels
            raise DataError(
                f"The fit has no {factor.groups.name} {listing(unseen)}. "
                "For new groups, use effects='zero' or effects='population'."
            )
        return labels.codes

    def _bar_facts(self) -> Facts:
        subject = self._frame.formula.subject
        return {"Subject": f"{subject.text}, with a random intercept"} if subject else {}

    def _boundary_notes(self) -> list[str]:
        return self._components.boundary_notes()
