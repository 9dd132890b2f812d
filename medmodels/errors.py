"""The package's errors and warnings, and the wording that they share."""

import difflib
import functools
import inspect
import math
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any

QUIET = ContextVar("quiet", default=False)  # set in replicates, whose fits keep their warnings


class FormulaError(ValueError):
    """The formula cannot be read, or asks for something that the model lacks."""


class DataError(ValueError):
    """The data or an option's value does not suit the model."""


class ModelWarning(UserWarning):
    """Base of every warning about a fit. The summary repeats each one."""


class AliasWarning(ModelWarning):
    """A column is a combination of earlier ones and was left out."""


class SeparationWarning(ModelWarning):
    """The data give some coefficients no finite estimate."""


class ConvergenceWarning(ModelWarning):
    """The iteration stopped before it found a solution."""


class ExtrapolationWarning(ModelWarning):
    """A prediction lies outside the range that a spline was fitted on."""


def warn(warning: ModelWarning) -> None:
    """Issue a warning that points at the first caller outside the package."""
    if QUIET.get():
        return
    frame, level = inspect.currentframe(), 1  # by module: a dataclass's __init__ has no file
    while frame and frame.f_globals.get("__name__", "").startswith("medmodels."):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)


def listing(items: Sequence[object], limit: int = 6) -> str:
    """Quote the first few items and count the rest."""
    shown = ", ".join(repr(item) if isinstance(item, str) else str(item) for item in items[:limit])
    return f"{shown} and {len(items) - limit} more" if len(items) > limit else shown


def nearest(name: object, valid: Iterable[str]) -> str:
    """A sentence that suggests the closest valid name, or nothing."""
    folded = {option.casefold(): option for option in valid}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {folded[close[0]]!r}?" if close else ""


def choose(what: str, value: object, valid: Collection[str]) -> str:
    """Return `value` if it is one of the valid choices for `what`."""
    if isinstance(value, str) and value in valid:
        return value
    choices = listing(list(valid), limit=30)
    raise DataError(f"{what} must be one of {choices}, not {value!r}.{nearest(value, valid)}")


def spelled(what: str, name: object, spellings: Mapping[str, str]) -> str:
    """The choice that `name` stands for. `spellings` are in lower case, without punctuation."""
    plain = "".join(filter(str.isalnum, str(name).lower()))
    return spellings.get(plain) or choose(what, name, dict.fromkeys(spellings.values()))


def positive(what: str, value: object) -> float:
    """Return `value` if it is a positive, finite number."""
    if (
        isinstance(value, float | Real)
        and not isinstance(value, bool)
        and 0 < float(value) < math.inf
    ):
        return float(value)
    raise DataError(f"{what} must be a positive number, not {value!r}.")


def whole(what: str, value: object, least: int, most: float = math.inf) -> int:
    """Return `value` if it is a whole number in the range."""
    if isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most:
        return int(value)
    limits = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
    raise DataError(f"{what} must be a whole number {limits}, not {value!r}.")


def flag(what: str, value: object) -> bool:
    """Return `value` if it is true or false, so that a string such as "no" is not taken as true."""
    if value in (True, False):
        return bool(value)
    raise DataError(f"{what} must be True or False, not {value!r}.")


def as_names(given: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def checked_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Answer an unknown keyword with the nearest valid one."""
    code = function.__code__  # a signature would evaluate annotations, before their names exist
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    valid = [name for name in names if name != "self"]

    @functools.wraps(function)
    def checked(*args: Any, **options: Any) -> R:
        for name in options:
            if name not in valid:
                raise TypeError(
                    f"{function.__name__}() has no option {name!r}.{nearest(name, valid)} "
                    f"It takes: {', '.join(valid)}."
                )
        return function(*args, **options)

    return checked
