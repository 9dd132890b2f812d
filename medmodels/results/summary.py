"""A fit's summary, as text, HTML or LaTeX."""

import html
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_WIDTH = 96
_LATEX = str.maketrans(
    {
        **{symbol: f"\\{symbol}" for symbol in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",  # at the start of a row, a bracket or a star would be read as an option
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
        "\r": " ",
    }
)

Facts = dict[str, str]


@dataclass(frozen=True, repr=False)
class Summary:
    """What a fit prints. It shows as text in a terminal and as a table in a notebook."""

    title: str
    setup: Facts
    table: Sequence[Sequence[str]]  # the header, then a row for each coefficient
    statistics: Facts
    notes: Sequence[str]
    n_labels: int = 1  # the columns that hold text, and are set to the left

    def as_text(self) -> str:
        """The summary as plain text."""
        widths = [max(map(len, column)) for column in zip(*self.table, strict=True)]
        sides = ("<" * self.n_labels).ljust(len(widths), ">")
        pattern = "  ".join(map("{{:{}{}}}".format, sides, widths, strict=True))
        table = [pattern.format(*row).rstrip() for row in self.table if self.table[1:]]
        notes = [_wrapped(note, 2) for note in self.notes]
        parts = [[self.title], _aligned(self.setup), table, _aligned(self.statistics), notes]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def as_html(self) -> str:
        """The summary as HTML. Names and labels from the data are escaped."""

        def row(cells: Sequence[str], tag: str, align: str) -> str:
            first, *rest = map(html.escape, cells)
            others = "".join(f'<{tag} style="text-align:{align}">{cell}</{tag}>' for cell in rest)
            return f'<tr><th style="text-align:left">{first}</th>{others}</tr>'

        def facts(rows: Facts) -> str:
            return f"<table>{''.join(row(fact, 'td', 'left') for fact in rows.items())}</table>"

        header, *rows = self.table
        body = "".join(row(cells, "td", "right") for cells in rows)
        parts = [
            f"<p><strong>{html.escape(self.title)}</strong></p>",
            facts(self.setup),
            f"<table><thead>{row(header, 'th', 'right')}</thead><tbody>{body}</tbody></table>",
            facts(self.statistics),
            *(f"<p>{html.escape(note)}</p>" for note in self.notes),
        ]
        return "<div>\n" + "\n".join(parts) + "\n</div>"

    def as_latex(self) -> str:
        """The summary as LaTeX. Labels are escaped; letters beyond ASCII stay as they are."""

        def lines(rows: Iterable[Sequence[str]]) -> list[str]:
            return [" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in rows]

        def tabular(columns: str, body: list[str]) -> str:
            return "\n".join([rf"\noindent\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])

        header, *rows = lines(self.table)
        rule = r"\hline"
        parts = [
            rf"\noindent\textbf{{{self.title.translate(_LATEX)}}}",
            tabular(r"lp{0.7\linewidth}", lines(self.setup.items())),
            tabular(
                ("l" * self.n_labels).ljust(len(self.table[0]), "r"),
                [rule, header, rule, *rows, rule],
            ),
            tabular(r"lp{0.7\linewidth}", lines(self.statistics.items())),
            *(rf"\noindent {note.translate(_LATEX)}" for note in self.notes),
        ]
        return "\n\n\\medskip\n".join(parts) + "\n"

    __str__ = __repr__ = as_text
    _repr_html_ = as_html


def _aligned(facts: Facts) -> list[str]:
    width = max(map(len, facts), default=0) + 2
    lines = (f"{label + ':':<{width}}{value}" for label, value in facts.items())
    return [_wrapped(line, width) for line in lines]


def _wrapped(text: str, indent: int) -> str:
    """Names are never broken."""
    if len(text) <= _WIDTH:
        return text
    return textwrap.fill(
        text, _WIDTH, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )


def format_p(p: float) -> str:
    if p < 2e-16:
        return "<2e-16"
    return f"{p:.4f}" if p >= 0.001 else f"{p:.1e}"


def describe_p(p: float) -> str:
    text = format_p(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def format_level(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


class PrintsSummary(ABC):
    """A result that is not a fit, and prints as its summary."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
