"""A record of the call that made a fit, to print it and to repeat it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from medmodels.formula import Frame, Grammar, as_formula, model_frame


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
        """The call with the options that are not at their defaults. Vectors are left unspelled."""
        defaults = inspect.unwrap(self.fitter).__kwdefaults__
        parts = [formula]
        for name, value in self.options.items():
            is_plain = value is None or isinstance(value, (str, int, float))
            if not is_plain or value != defaults.get(name):
                value = float(f"{value:.6g}") if isinstance(value, float) else value
                parts.append(f"{name}={value!r}" if is_plain else f"{name}=...")
        return f"{self.fitter.__name__}({', '.join(parts)})"
