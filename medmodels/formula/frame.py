"""From a formula, data and options to the arrays that a model is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from medmodels.errors import DataError, FormulaError, choose
from medmodels.formula.call import Memory, numbers_of
from medmodels.formula.design import Design, as_variable, build_design, check_size
from medmodels.formula.grammar import Grammar, check_grammar
from medmodels.formula.groups import Groups, RandomTerm, join_groups, join_strata, read_groups
from medmodels.formula.mask import RowMask, Rows
from medmodels.formula.penalised import Spline
from medmodels.formula.phases import Phases, check_phases, read_phases
from medmodels.formula.repeated import read_repeated
from medmodels.formula.reuse import scope_of_fit
from medmodels.formula.sources import keep_sources, names_in, plain_columns
from medmodels.formula.syntax import Node
from medmodels.formula.table import Table
from medmodels.formula.terms import Formula, Terms, expand, read_formula
from medmodels.formula.values import Column, Factor, Matrix, Surv, as_labels, take
from medmodels.numerics._scan import all_among
from medmodels.numerics.arrays import Floats, Indices, Mask

_NO_COLUMNS = Design(False, (), [], {})


class Side(NamedTuple):
    """The design of an option's one-sided formula."""

    design: Design
    x: Floats


@dataclass(frozen=True)
class Frame:
    """A model's rows, in the caller's order. Every array is the frame's own.

    With `phases`, the costly columns of `x` are NaN in the rows that are not validated. `sources`
    has the caller's columns that went into `x` or the offset, other than those that `x` holds.
    """

    formula: Formula
    terms: Terms
    design: Design
    memory: Memory
    options: Mapping[str, Any]
    rows: Rows
    x: Floats
    response: Column | None = None
    offset: Floats | None = None
    weights: Floats | None = None
    counts: Floats | None = None
    subject: Groups | None = None
    strata: Groups | None = None
    roles: Mapping[str, Column] = field(default_factory=dict)
    random: tuple[RandomTerm, ...] = ()
    lists: Mapping[str, Mapping[str, Column]] = field(default_factory=dict)
    phases: Phases | None = None
    sides: Mapping[str, Side] = field(default_factory=dict)
    groups: Groups | None = None
    sources: Mapping[str, Column] = field(default_factory=dict)

    @property
    def response_name(self) -> str:
        return self.formula.response.label if self.formula.response else ""

    @property
    def n_observations(self) -> int:
        return self.rows.n_used if self.counts is None else int(self.counts.sum())

    @cached_property
    def ids(self) -> Groups | None:
        """The subjects that ``id=`` names."""
        if "id" not in self.roles:
            return None
        return Groups(self.option_name("id"), as_labels(self.roles["id"], "id=").without_empty())

    @property
    def splines(self) -> dict[str, tuple[Spline, slice]]:
        """Each ``pspline()`` term, with its columns. All but the first of them are penalised."""
        return {
            block.label: (self.memory.states[block.variables[0].key], block.columns)
            for block in self.design.blocks
            if block.variables[0].calls("pspline")
        }

    @property
    def penalised(self) -> Mask:
        """Which columns of the design are."""
        columns = np.zeros(len(self.design.names), dtype=bool)
        for _, span in self.splines.values():
            columns[span][1:] = True
        return columns

    @property
    def source_names(self) -> list[str]:
        plain = plain_columns(self.design)
        names = names_in(self.design, self.terms)
        return [name for name in names if name in plain or name in self.sources]

    def source(self, name: str) -> Column:
        if name in self.sources:
            return self.sources[name]
        return self.x[:, plain_columns(self.design)[name]]

    def repeated(self, rows: Indices) -> Frame:
        """Some rows, in any order and any number of times, under new labels."""

        def some(values: Floats | None) -> Floats | None:
            return None if values is None else values[rows]

        return replace(
            self,
            rows=Rows(pd.RangeIndex(len(rows)), None, len(rows)),
            x=self.x.T.take(rows, axis=1).T,
            response=take(self.response, rows),
            offset=some(self.offset),
            weights=some(self.weights),
            counts=some(self.counts),
            subject=self.subject and self.subject.take(rows),
            strata=self.strata and self.strata.take(rows),
            roles={role: take(value, rows) for role, value in self.roles.items()},
            phases=self.phases and self.phases.take(rows),
            sources={},
        )

    def option_name(self, option: str) -> str:
        given = self.options[option]
        return given if isinstance(given, str) else option

    def subject_counts(self, groups: Groups) -> Floats | None:
        """How often each subject occurs, for frequency weights that repeat whole subjects."""
        if self.counts is None:
            return None
        counts = np.empty(len(groups))
        counts[groups.factor.codes] = self.counts
        if (uneven := counts[groups.factor.codes] != self.counts).any():
            subject = groups.factor.labels[groups.factor.codes[uneven][0]]
            raise DataError(
                f"freq_weights repeats whole subjects, but differs between the rows of "
                f"{groups.name} {subject}. Repeat the rows themselves instead."
            )
        return counts

    def count_subjects(self, groups: Groups) -> int:
        counts = self.subject_counts(groups)
        return len(groups) if counts is None else int(counts.sum())


def model_frame(grammar: Grammar, text: str, data: Any, options: Mapping[str, Any]) -> Frame:
    """Evaluate a formula and the options that refer to the data, on one set of complete rows."""
    formula = read_formula(text)
    table = Table(data)
    if not table.n_rows:
        raise DataError("The data have no rows.")
    refuse_missing = choose("missing", options["missing"], ("drop", "raise")) == "raise"
    memory = Memory(
        status=grammar.status, has_baseline=grammar.baseline, censored=options.get("censored")
    )
    mask = RowMask(scope_of_fit(grammar, data, table, options["env"], memory))
    terms = expand(
        formula, _dot_columns(grammar, formula, mask, options) if formula.has_dot else ()
    )
    repeated = read_repeated(formula, terms) if grammar.repeated else None
    subject_node = check_grammar(grammar, formula, terms) or (repeated and repeated.subject)
    for node in terms.unused:  # a misspelt name after a minus would otherwise go unnoticed
        mask.scope.check_known(node)

    counts = memory.counts = _read_weights(mask, options, "freq_weights")
    weights = _read_weights(mask, options, "weights")
    if options["subset"] is not None:
        mask.select(options["subset"])
    response = mask.read(formula.response) if formula.response else None
    if isinstance(response, Matrix):  # a binomial row with no trials
        mask.drop_weightless(np.abs(response.values).sum(axis=1))
    bars = list(terms.random)
    if grammar.random and subject_node:
        bars += expand(read_formula(f"~ (1 | {subject_node.text})")).random
        subject_node = None
    phases = read_phases(mask, formula, terms, options["phase2"]) if "phase2" in options else None
    sides = {name: _read_side(name, options) for name in grammar.sides if options[name] is not None}
    variables = _read_variables(mask, [terms, *(bar.effects for bar in bars), *sides.values()])
    mask.excused.clear()  # in any other role a variable is needed in every row
    groupings = {nodes: read_groups(mask, *nodes) for bar in bars for nodes in bar.groupings}
    offset = read_offset(mask, terms, options.get("offset"))
    subject = subject_node and read_groups(mask, subject_node)
    roles = {
        role: mask.read_option(options[role], role)
        for role in grammar.roles
        if options[role] is not None
    }
    lists = {
        role: {
            item if isinstance(item, str) else role: mask.read_option(item, role)
            for item in mask.items(options[role])
        }
        for role in grammar.lists
    }
    grouped: dict[Node, Column] = {}
    if repeated:
        lists["visits"] = {node.label: mask.read(node) for node in repeated.visits}
        grouped = {repeated.group: read_groups(mask, repeated.group)} if repeated.group else {}
    if phases and response is not None:
        check_phases(phases, mask, response)
    rows = mask.decide(refuse_missing)

    def used(value: Any) -> Any:
        return None if value is None else take(value, rows.positions)

    if grammar.groups_only:
        plain = [node for node in variables if not node.calls("strata")]
        grouped = {node: variables.pop(node) for node in plain}
    arms = join_groups({k: used(v) for k, v in grouped.items()}) if grouped else None
    values = {node: as_variable(node, value, rows.positions) for node, value in variables.items()}
    design = _NO_COLUMNS
    if not grammar.groups_only:
        design = build_design(terms, values, rows.n_used, grammar.baseline)
    groups = {
        nodes: Groups(":".join(node.label for node in nodes), used(labels).without_empty())
        for nodes, labels in groupings.items()
    }
    random = []
    for bar in bars:
        effects = build_design(bar.effects, values, rows.n_used, baseline=False)
        x = effects.fill(values, rows.n_used)
        random += [
            RandomTerm(nodes, groups[nodes], effects, x, bar.correlated) for nodes in bar.groupings
        ]
    designs = {name: build_design(side, values, rows.n_used, False) for name, side in sides.items()}
    frame = Frame(
        formula,
        terms,
        design,
        replace(memory, learning=False, counts=None),
        {**options, "env": dict(mask.scope.env) or None},
        rows,
        design.fill(values, rows.n_used),
        used(response),
        used(offset),
        used(weights),
        used(counts),
        Groups(subject_node.label, used(subject).without_empty()) if subject_node else None,
        join_strata(terms, values),
        {role: used(value) for role, value in roles.items()},
        tuple(random),
        {role: {name: used(v) for name, v in named.items()} for role, named in lists.items()},
        phases and phases.take(rows.positions),
        {name: Side(own, own.fill(values, rows.n_used)) for name, own in designs.items()},
        arms,
        keep_sources(design, terms, values, mask.scope.columns, rows),
    )
    if frame.phases:
        frame.x[np.ix_(~frame.phases.validated, frame.phases.columns(design))] = np.nan
    _check_weights(frame)
    return frame


def _read_side(name: str, options: Mapping[str, Any]) -> Terms:
    text = options[name]
    if isinstance(text, str) and text.lstrip().startswith("~"):
        formula = read_formula(text)
        terms = None if formula.has_dot or formula.subject else expand(formula)
        if terms and not (terms.random or terms.specials):
            return terms
    raise FormulaError(f"{name} must be a one-sided formula of plain terms, such as '~ dose'.")


def _read_variables(mask: RowMask, parts: list[Terms]) -> dict[Node, Column]:
    variables, width = {}, 0
    for node in dict.fromkeys(node for terms in parts for node in terms.variables):
        value = variables[node] = mask.read(node)
        if isinstance(value, Matrix):  # stop before the bases alone fill the memory
            check_size(node.label, width := width + len(value.labels), mask.table.n_rows)
    return variables


def _dot_columns(
    grammar: Grammar, formula: Formula, mask: RowMask, options: Mapping[str, Any]
) -> tuple[str, ...]:
    reserved = set(formula.reserved)
    for role in ("offset", "weights", "freq_weights", *grammar.roles, *grammar.lists):
        for option in mask.items(options.get(role)):
            if isinstance(option, str):
                reserved.update(mask.node(option).names)
    if odd := [name for name in mask.table.names if not isinstance(name, str)]:
        raise DataError(f"The dot needs columns named by text, not {odd[0]!r}.")
    return tuple(name for name in mask.table.names if name not in reserved)


def numeric(value: Column, name: str, use: str) -> Floats:
    """A variable that must be one column of numbers."""
    if isinstance(value, Matrix | Surv):
        raise FormulaError(f"{use} needs one column of numbers, not {name}.")
    return numbers_of(value, name, use)


def read_flag(value: Column | None, name: str, option: str) -> Mask:
    """A variable that says yes or no of each row."""
    if isinstance(value, Factor) and value.kind == "logical":
        return np.asarray(value.codes == 1)
    if isinstance(value, np.ndarray) and all_among(value, 0, 1):
        return np.asarray(value == 1)
    example = f"{name} == {value.labels[0]!r}" if isinstance(value, Factor) else "group == 1"
    raise DataError(
        f'{option}= must be true or false, or 1 or 0. Say which rows, as in "{example}".'
    )


def read_offset(mask: RowMask, terms: Terms, option: Any) -> Floats | None:
    """The sum of the formula's offsets and the option's."""
    nodes = [node.args[0] for node in terms.special("offset")]
    parts = [numeric(mask.read(node), node.label, "An offset") for node in nodes]
    if option is not None:
        name = option if isinstance(option, str) else "offset"
        parts.append(numeric(mask.read_option(option, "offset"), name, "An offset"))
    return sum(parts[1:], parts[0]) if parts else None


def _read_weights(mask: RowMask, options: Mapping[str, Any], what: str) -> Floats | None:
    if (option := options.get(what)) is None:
        return None
    name = option if isinstance(option, str) else what
    weights = numeric(mask.read_option(option, what), name, f"{what}=")
    mask.drop_weightless(weights)
    return weights


def _check_weights(frame: Frame) -> None:
    for what, weights in (("weights", frame.weights), ("freq_weights", frame.counts)):
        if weights is not None and weights.min() < 0:
            raise DataError(f"{what} is negative in {frame.rows.name(weights < 0)}.")
    if frame.counts is not None and (fractional := frame.counts % 1 != 0).any():
        raise DataError(
            f"freq_weights counts repeated rows, but is not a whole number in "
            f"{frame.rows.name(fractional)}. Other weights go in weights=."
        )
