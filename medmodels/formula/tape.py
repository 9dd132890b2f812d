"""From an expression in parameters to the steps that compute it.

A part without parameters is an input or a constant, so it may use every function of formulas.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from medmodels.errors import FormulaError
from medmodels.formula.syntax import Node, parse
from medmodels.numerics._curve import BINARY, UNARY
from medmodels.numerics.arrays import Floats, Indices

MAX_STEPS = 2_000
# R's self-starting curves. The first arguments, up to `input`, are data.
CURVES = {
    "SSlogis": ("input Asym xmid scal", "Asym * plogis((input - xmid) / scal)"),
    "SSfpl": ("input A B xmid scal", "A + (B - A) * plogis((input - xmid) / scal)"),
    "SSasymp": ("input Asym R0 lrc", "Asym + (R0 - Asym) * exp(-exp(lrc) * input)"),
    "SSbiexp": (
        "input A1 lrc1 A2 lrc2",
        "A1 * exp(-exp(lrc1) * input) + A2 * exp(-exp(lrc2) * input)",
    ),
    "SSfol": (
        "Dose input lKe lKa lCl",
        "Dose * exp(lKe + lKa - lCl) * (exp(-exp(lKe) * input) - exp(-exp(lKa) * input))"
        " / (exp(lKa) - exp(lKe))",
    ),
}
_DERIVED = CURVES | {
    **dict.fromkeys(["(", "I"], ("x", "x")),
    **dict.fromkeys(["ifelse", "where"], ("test yes no", "when(yes, test) + when(no, 1 - test)")),
    **dict.fromkeys(["pmin", "minimum"], ("x y", "ifelse(x < y, x, y)")),
    **dict.fromkeys(["pmax", "maximum"], ("x y", "ifelse(x < y, y, x)")),
    ">": ("x y", "y < x"),
    "<=": ("x y", "1 - (y < x)"),
    ">=": ("x y", "1 - (x < y)"),
    "abs": ("x", "pmax(x, -x)"),
    "sqrt": ("x", "x^0.5"),
    "log2": ("x", "log(x, 2)"),
    "log10": ("x", "log(x, 10)"),
    "log": ("x base", "log(x) / log(base)"),
    "qlogis": ("p", "log(p) - log1p(-p)"),
    "tan": ("x", "sin(x) / cos(x)"),
}

_CODES = BINARY | UNARY
_Slot = tuple[int, int]  # its section of the tape, and its place there


class Tape(NamedTuple):
    """Each of `steps` is an operation and two slots, as `numerics._curve` reads them."""

    parameters: Sequence[str]
    inputs: Sequence[Node]
    constants: Floats
    steps: Indices


def arguments_of(node: Node) -> dict[str, Node]:
    """Those of a call to a derived function, by their names and in its own order."""
    names = _DERIVED[_head(node)][0].split()
    pairs = list(zip(node.labels, node.args, strict=True))
    named, rest = {k: arg for k, arg in pairs if k}, [arg for k, arg in pairs if not k]
    if len(named) + len(rest) != len(names) or not named.keys() <= set(names):
        raise FormulaError(f"In {node.text}: the arguments are {', '.join(names)}.")
    return {name: named.get(name) or rest.pop(0) for name in names}


def record(node: Node, parameters: Sequence[str], constant: Callable[[Node], float | None]) -> Tape:
    """`constant` gives the value of a part without parameters, unless it differs by row."""
    recorder = _Recorder(parameters, constant)
    result = recorder.slot(node, None)
    if result != (3, len(recorder.steps) - 1):
        recorder.step("+", result, recorder.number(0.0))
    starts = np.cumsum([0, len(parameters), len(recorder.inputs), len(recorder.constants)])
    steps = [(code, starts[a[0]] + a[1], starts[b[0]] + b[1]) for code, a, b in recorder.steps]
    constants = np.array(list(recorder.constants), dtype=np.float64)
    return Tape(parameters, list(recorder.inputs), constants, np.array(steps, dtype=np.intp))


def _head(node: Node) -> str:
    return node.head.removeprefix("np.").removeprefix("numpy.")


class _Recorder:
    """What is computed twice is recorded once."""

    def __init__(self, parameters: Sequence[str], constant: Callable[[Node], float | None]) -> None:
        self.parameters, self.constant = parameters, constant
        self.inputs: dict[Node, int] = {}
        self.constants: dict[float, int] = {}
        self.steps: dict[tuple[int, _Slot, _Slot], int] = {}

    def number(self, value: float) -> _Slot:
        return 2, self.constants.setdefault(value, len(self.constants))

    def step(self, name: str, first: _Slot, second: _Slot) -> _Slot:
        if len(self.steps) >= MAX_STEPS:
            raise FormulaError(f"The mean may have {MAX_STEPS:,} operations at most.")
        return 3, self.steps.setdefault((_CODES[name], first, second), len(self.steps))

    def slot(self, node: Node, bound: Mapping[str, _Slot] | None) -> _Slot:
        """Within the definition of a derived function, its arguments are `bound`."""
        if bound is not None and node.kind != "call":
            return bound[node.head] if node.head else self.number(float(node.value or 0))
        if node.kind == "name" and node.head in self.parameters:
            return 0, self.parameters.index(node.head)
        if (
            bound is None
            and set(node.names).isdisjoint(self.parameters)
            and not node.calls(*CURVES)
        ):
            if (value := self.constant(node)) is not None:
                return self.number(value)
            return 1, self.inputs.setdefault(node, len(self.inputs))
        head = "%when%" if bound and node.head == "when" else _head(node)
        if head == "+":
            terms = [self.slot(arg, bound) for arg in node.args]
            total = terms.pop(0) if node.labels[0] == "+" else self.number(0.0)
            for sign, term in zip(node.labels[len(node.args) - len(terms) :], terms, strict=True):
                total = self.step(sign, total, term)
            return total
        if head in BINARY or (head in UNARY and len(node.args) == 1):
            slots = [self.slot(arg, bound) for arg in node.args]
            return self.step(head, slots[0], slots[-1])
        if head in _DERIVED:
            slots_by_name = {k: self.slot(arg, bound) for k, arg in arguments_of(node).items()}
            return self.slot(parse(_DERIVED[head][1]), slots_by_name)
        known = sorted(name for name in UNARY | _DERIVED if name.isalnum())
        raise FormulaError(
            f"In {node.text}: this has no derivative in the parameters. They may be used in "
            f"arithmetic, and in {', '.join(known)}."
        )
