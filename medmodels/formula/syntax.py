"""R expressions, from text to trees.

Python's own parser cannot serve: R ranks ``:``, ``%in%``, ``!`` and ``&`` differently, and no
substitution of tokens mends that. R's operators are one table for precedence climbing.
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from medmodels.errors import FormulaError

MAX_LENGTH = 100_000
MAX_DEPTH = 60

_TOKEN = re.compile(
    r"""(?P<space>(?:\s|\#[^\n]*|(?:survival|splines|stats|base)::)+)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<name>(?:[^\W\d]|\.)[\w.]*|`[^`]+`)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<symbol>%[^%\s]*%|\*\*|[<>=!]=|&&|\|\||[-+*/^:~|&!<>=(),\[\]])""",
    re.VERBOSE,
)
_LEVELS = [
    ["~"],
    ["|", "||"],
    ["&", "&&"],
    ["!"],
    ["==", "!=", "<", "<=", ">", ">="],
    ["+", "-"],
    ["*", "/"],
    ["%in%", "%%", "%/%"],
    [":"],
    ["sign"],
    ["^", "**"],
]
_RANK = {symbol: rank for rank, symbols in enumerate(_LEVELS) for symbol in symbols}
_PREFIX = {"~": _RANK["|"], "!": _RANK["!"], "+": _RANK["sign"], "-": _RANK["sign"]}
_CLOSING = {"(": ")", "[": "]"}
_CONSTANTS: dict[str, float | bool | None] = {
    **dict.fromkeys(["TRUE", "True"], True),
    **dict.fromkeys(["FALSE", "False"], False),
    **dict.fromkeys(["NULL", "None"], None),
    "Inf": float("inf"),
    "NA": float("nan"),
}


@dataclass(frozen=True)
class Node:
    """A name, a constant or a call. As in R, operators and parentheses are calls.

    `labels` holds each argument's keyword, or "". A run of ``+`` and ``-`` is one call to "+"
    with the signs as its labels, so that a long formula is not a deep tree. Nodes are equal when
    they differ only in spacing.
    """

    key: str
    text: str = field(compare=False)
    kind: Literal["name", "constant", "call"] = field(compare=False)
    head: str = field(default="", compare=False)
    value: float | bool | str | None = field(default=None, compare=False)
    args: tuple[Node, ...] = field(default=(), compare=False)
    labels: tuple[str, ...] = field(default=(), compare=False)
    depth: int = field(default=0, compare=False)

    def __hash__(self) -> int:
        return hash(self.key)

    def calls(self, *heads: str) -> bool:
        return self.kind == "call" and self.head in heads

    def walk(self) -> Iterator[Node]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    @functools.cached_property
    def names(self) -> list[str]:
        """The columns and constants that the expression refers to."""
        return list(dict.fromkeys(node.head for node in self.walk() if node.kind == "name"))

    @functools.cached_property
    def label(self) -> str:
        """What the expression is called in output."""
        return self.head if self.kind == "name" else self.text


def name_node(name: str) -> Node:
    """The tree that refers to one column."""
    token = _TOKEN.fullmatch(name)
    plain = token and token.lastgroup == "name" and name not in _CONSTANTS and name != "."
    return Node(f"`{name}`", name if plain else f"`{name}`", "name", name)


def fill_dot(text: str, filling: str) -> str:
    """Replace each dot that stands alone, not those in names, numbers or strings."""
    return _TOKEN.sub(lambda token: filling if token[0] == "." else token[0], text)


@functools.lru_cache(maxsize=512)
def parse(text: str) -> Node:
    """Read one R expression."""
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"A formula may have {MAX_LENGTH:,} characters, not {len(text):,}.")
    parser = _Parser(text)
    tree = parser.expression(0)
    parser.expect("")
    return tree


class _Token(NamedTuple):
    kind: str
    text: str
    position: int
    spaced: bool


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(self._tokenize())
        self.at = 0
        self.nesting = 0

    def _tokenize(self) -> Iterator[_Token]:
        position, spaced = 0, False
        while position < len(self.text):
            match = _TOKEN.match(self.text, position)
            if not match or not match.lastgroup:
                character = self.text[position]
                problem = "is never closed" if character in "`'\"" else "has no meaning here"
                raise self._error(f"{character!r} {problem}", position)
            if match.lastgroup != "space":
                yield _Token(match.lastgroup, match[0], position, spaced)
            position, spaced = match.end(), match.lastgroup == "space"
        yield _Token("end", "", position, False)

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def take(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1].text

    def expect(self, symbol: str) -> None:
        if self.next.text != symbol:
            raise self._unexpected(repr(symbol) if symbol else "an operator")
        self.at += 1

    def expression(self, floor: int) -> Node:
        """Read operands joined by operators of rank `floor` or above."""
        self.nesting += 1
        self._check_depth(self.nesting)
        start = self.at
        left = self._operand()
        while self.next.kind == "symbol" and self.next.text != "!":
            rank = _RANK.get(self.next.text, -1)
            if rank < floor:
                break
            if rank == _RANK["+"]:
                operands, signs = [left], ["+"]
                while self.next.text in ("+", "-"):
                    signs.append(self.take())
                    operands.append(self.expression(rank + 1))
                left = self._call(start, "+", operands, signs)
            elif rank == _RANK["^"]:
                self.take()
                left = self._call(start, "^", [left, self.expression(rank)])
            else:
                symbol = self.take()
                left = self._call(start, symbol, [left, self.expression(rank + 1)])
                if rank == _RANK["=="] == _RANK.get(self.next.text):
                    raise self._error("Comparisons cannot be chained; join them with &")
        self.nesting -= 1
        return left

    def _operand(self) -> Node:
        start, (kind, text, *_) = self.at, self.next
        if kind == "end" or (kind == "symbol" and text not in _PREFIX and text not in _CLOSING):
            raise self._unexpected("a name, a number or a call")
        self.take()
        if kind == "number":
            number = float(text.removesuffix("L"))
            return Node(repr(number), text, "constant", value=number)
        if kind == "string":
            return Node(repr(text[1:-1]), text, "constant", value=text[1:-1])
        if kind == "name":
            if self.next.text == "(":
                return self._call(start, text.strip("`"), *self._arguments(_CLOSING[self.take()]))
            if text in _CONSTANTS:
                return Node(repr(_CONSTANTS[text]), text, "constant", value=_CONSTANTS[text])
            return Node(".", ".", "name", ".") if text == "." else name_node(text.strip("`"))
        if text == "[":
            return self._call(start, "c", *self._arguments("]"))
        if text == "(":
            inner = self.expression(0)
            self.expect(")")
            return self._call(start, "(", [inner])
        inner = self.expression(_PREFIX[text])
        if text in "+-":
            return self._call(start, "+", [inner], [text])
        return self._call(start, text, [inner])

    def _arguments(self, closing: str) -> tuple[list[Node], list[str]]:
        args: list[Node] = []
        labels: list[str] = []
        while self.next.text != closing:
            if args:
                self.expect("," if self.next.kind != "end" else closing)
            label = ""
            if self.next.kind == "name" and self.tokens[self.at + 1].text == "=":
                label = self.take().strip("`")
                self.take()
            labels.append(label)
            args.append(self.expression(_RANK["|"]))
        self.take()
        return args, labels

    def _call(
        self, start: int, head: str, args: list[Node], labels: list[str] | None = None
    ) -> Node:
        if head in _RANK.keys() | {"("} and self.tokens[start].text == f"`{head}`":
            raise self._error("An operator cannot be called by name", self.tokens[start].position)
        labels = labels or [""] * len(args)
        depth = 1 + max((arg.depth for arg in args), default=0)
        self._check_depth(depth)
        text, previous = [], ""
        for token in self.tokens[start : self.at]:
            tight = previous in ("", "(", "[") or token.text in (")", "]", ",")
            text.append(" " * (not tight and (token.spaced or previous == ",")) + token.text)
            previous = token.text
        key = ",".join(f"{label}={arg.key}" for label, arg in zip(labels, args, strict=True))
        return Node(
            f"{head}({key})", "".join(text), "call", head, None, tuple(args), tuple(labels), depth
        )

    def _check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._error(f"Expressions may be nested {MAX_DEPTH} deep at most")

    def _unexpected(self, wanted: str) -> FormulaError:
        found = repr(self.next.text) if self.next.text else "the end"
        hint = " (to compare, write ==)" if self.next.text == "=" else ""
        if self.next.text in ("and", "or"):
            hint = " (write & for and, | for or)"
        elif self.next.kind == "name" and self.tokens[self.at - 1].kind in ("name", "number"):
            hint = " (put a column name with spaces or a leading digit in `backticks`)"
        return self._error(f"Expected {wanted} but found {found}{hint}")

    def _error(self, problem: str, position: int | None = None) -> FormulaError:
        position = self.next.position if position is None else position
        first = max(position - 50, 0)
        excerpt = re.sub(r"\s", " ", self.text[first : position + 30])
        return FormulaError(f"{problem}:\n    {excerpt}\n    {' ' * (position - first)}^")
