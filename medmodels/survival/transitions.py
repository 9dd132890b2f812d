"""A multistate model's transitions, with the columns and the baseline that each has."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from medmodels.errors import DataError, choose, flag, listing
from medmodels.formula import Design, Frame, check_size
from medmodels.numerics._rows import group_order
from medmodels.numerics.arrays import Floats, Indices, spans
from medmodels.survival.states import States


@dataclass(frozen=True)
class Transitions:
    """`places` gives, by transition and column of the formula, that of `design`, or -1.

    Its last column is for a transition's constant factor on a shared baseline.
    """

    states: tuple[str, ...]
    sources: Indices
    targets: Indices
    names: list[str]
    baselines: Indices
    places: Indices
    design: Design

    @classmethod
    def read(cls, frame: Frame, states: States) -> Transitions:
        m, options, design = len(states.labels), frame.options, frame.design
        seen = np.bincount(states.sources * m + states.targets, minlength=m * m).reshape(m, m)
        sources, targets = np.nonzero(seen * (1 - np.eye(m)))
        names = [
            f"{states.labels[a]} -> {states.labels[b]}"
            for a, b in zip(sources, targets, strict=True)
        ]
        baselines = _read_shared(options["shared"], names)
        only, common = (_by_term(name, options[name], design, names) for name in ("only", "common"))

        limited = (node for b in design.blocks if b.label in only for node in b.variables)
        if gaps := [
            name for node in limited for name in node.names if name in frame.rows.incomplete
        ]:
            raise DataError(
                f"{gaps[0]} has missing values, which would drop rows from every transition. "
                "Fill in 0 where it does not act, and leave any other such rows out."
            )
        places, blocks = np.full((len(names), len(design.names) + 1), -1), []
        columns: list[str] = []
        for kind, name in enumerate(names):
            if (
                flag("proportional", options["proportional"])
                and baselines[kind] in baselines[:kind]
            ):
                places[kind, -1] = len(columns)
                columns.append(f"{name}:Intercept")
            for block in design.blocks:
                acting = only.get(block.label, range(len(names)))
                partners = [other for other in common.get(block.label, []) if other in acting]
                partners = partners if kind in partners else [kind]
                if kind in acting and kind == min(partners):
                    label, own = (
                        ", ".join(names[other] for other in partners),
                        design.names[block.columns],
                    )
                    span = slice(len(columns), len(columns) + len(own))
                    places[partners, block.columns] = np.arange(span.start, span.stop)
                    term, scope = f"{label}:{block.label}", frozenset(partners)
                    blocks.append(block._replace(label=term, columns=span, scope=scope))
                    columns += [f"{label}:{column}" for column in own]
        whole = replace(design, names=columns, blocks=tuple(blocks))
        return cls(states.labels, sources, targets, names, baselines, places, whole)

    @property
    def n_baselines(self) -> int:
        return int(self.baselines.max()) + 1

    def at_risk(self, sources: Indices) -> tuple[Indices, Indices]:
        """The pairs of a row and a transition from its state, by transition."""
        order, bounds = group_order(sources, len(self.states))
        limits, places = spans(bounds[self.sources], bounds[self.sources + 1])
        return order[places], np.repeat(np.arange(len(self.names)), np.diff(limits))

    def strata(self, kinds: Indices, own: Indices | int) -> Indices:
        """Those of the stacked rows, from their transitions and the formula's strata."""
        return own * self.n_baselines + self.baselines[kinds]

    def columns(self, x: Floats, rows: Indices, kinds: Indices) -> Floats:
        """The design of some rows of `x`, for their transitions, which rise."""
        check_size("all the transitions", len(self.design.names), len(rows))
        stacked = np.zeros((len(rows), len(self.design.names)), order="F")
        bounds = kinds.searchsorted(np.arange(len(self.names) + 1))
        for kind, column in zip(*np.nonzero(self.places >= 0), strict=True):
            own = slice(bounds[kind], bounds[kind + 1])
            values = x[:, column].take(rows[own]) if column < x.shape[1] else 1
            stacked[own, self.places[kind, column]] = values
        return stacked


def _find(option: str, given: Any, names: list[str]) -> list[int]:
    """The numbers of some transitions, however their arrows are spaced."""
    listed = [given] if isinstance(given, str) or not np.iterable(given) else given
    texts = (" -> ".join(part.strip() for part in str(text).split("->")) for text in listed)
    return sorted(
        {names.index(choose(f"A transition in {option}=", text, names)) for text in texts}
    )


def _by_term(option: str, given: Any, design: Design, names: list[str]) -> dict[str, list[int]]:
    if not isinstance(given, Mapping | None):
        raise DataError(
            f"{option} must be a dict of terms and transitions, as {{'x': {names[:2]}}}."
        )
    found = {}
    for term, transitions in (given or {}).items():
        if not (block := design.find_term(str(term))):
            terms = listing([block.label for block in design.blocks], 12)
            raise DataError(f"{option} names {term!r}, but the formula's terms are {terms}.")
        found[block.label] = _find(option, transitions, names)
    return found


def _read_shared(given: Any, names: list[str]) -> Indices:
    """Each transition's baseline."""
    baselines, groups = np.arange(len(names)), [] if given is None else given
    if not isinstance(groups, list | tuple) or any(isinstance(group, str) for group in groups):
        groups = [groups]
    sets = [_find("shared", group, names) for group in groups]
    if sum(map(len, sets)) > len(set().union(*sets)) or min(map(len, sets), default=2) < 2:
        raise DataError(
            "Each list in shared= needs two transitions or more, and none may be in two."
        )
    for members in sets:
        baselines[members] = members[0]
    return np.unique(baselines, return_inverse=True)[1]
