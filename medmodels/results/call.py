"""A record of the call that made a fit, to print it and to repeat it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from medmodels.formula import Frame, Grammar, as_formula, model_frame
from medmodels.results.summary import Facts


@dataclass(frozen=True)
class Call:
    fitter: Callable[..., Any]
    formula: str
    data: Any
    options: Mapping[str, Any]

    @classmethod
    def of(cls, fitter: Callable[..., Any], arguments: Mapping[str, Any]) -> Call:
        """Record a fitter's arguments, which are its `locals()` on entry."""
        options = dict(arguments)
        return cls(fitter, *as_formula(options.pop("formula"), options.pop("data")), options)

    def frame(self, grammar: Grammar) -> Frame:
        return model_frame(grammar, self.formula, self.data, self.options)

    def text(self, formula: str) -> str:
        return f"{self.fitter.__name__}({', '.join(self.parts(formula))})"

    def parts(self, formula: str) -> list[str]:
        """It and the options that are not at their defaults. Vectors are left unspelled."""
        defaults = inspect.unwrap(self.fitter).__kwdefaults__
        parts = [formula]
        for name, value in self.options.items():
            if name == "progress":
                continue
            is_plain = value is None or isinstance(value, (str, int, float))
            if not is_plain or value != defaults.get(name):
                value = float(f"{value:.6g}") if isinstance(value, float) else value
                parts.append(f"{name}={value!r}" if is_plain else f"{name}=...")
        return parts

    def facts(self, frame: Frame, text: str = "") -> Facts:
        """The lines that open a summary, with any other `text` for the call."""
        rows = str(frame.rows)
        if frame.counts is not None:
            rows += f"; {frame.n_observations} observations with frequency weights"
        return {"Call": text or self.text(frame.formula.text), "Rows": rows}
