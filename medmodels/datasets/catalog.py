"""Read the bundled CSV files and their entries in catalog.toml."""

import functools
import textwrap
import tomllib
from dataclasses import dataclass, field
from importlib import resources

import pandas as pd

from medmodels.errors import choose

_FILES = resources.files("medmodels.datasets")
_WIDTH = 88


@dataclass(frozen=True)
class _Entry:
    name: str
    title: str
    description: str
    citation: str
    package: str
    license: str
    columns: dict[str, str]
    levels: dict[str, list[str] | list[int]] = field(default_factory=dict)
    dates: list[str] = field(default_factory=list)


@functools.cache
def _entries() -> dict[str, _Entry]:
    catalog = tomllib.loads((_FILES / "catalog.toml").read_text(encoding="utf-8"))
    return {
        name: _Entry(name=name, license=catalog["licenses"][fields["package"]], **fields)
        for name, fields in catalog["sets"].items()
    }


def _find(name: object) -> _Entry:
    entries = _entries()
    return entries[choose("name", name.lower() if isinstance(name, str) else name, entries)]


def _wrap(text: str, label: str = "") -> str:
    indent = " " * len(label)
    return textwrap.fill(
        text, _WIDTH, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False
    )


def load(name: str) -> pd.DataFrame:
    """Load a bundled data set.

    Parameters
    ----------
    name : str
        A name from `available`, in any case.

    Returns
    -------
    pandas.DataFrame
        A new frame on every call. R's factors are unordered categoricals in R's level order.

    Raises
    ------
    DataError
        If no set has that name.

    Examples
    --------
    >>> import medmodels as mm
    >>> veteran = mm.datasets.load("veteran")
    >>> veteran.shape
    (137, 8)
    >>> list(veteran["celltype"].cat.categories)
    ['squamous', 'smallcell', 'adeno', 'large']
    """
    entry = _find(name)
    with (_FILES / "data" / f"{entry.name}.csv").open("rb") as file:
        return pd.read_csv(
            file,
            dtype={column: pd.CategoricalDtype(order) for column, order in entry.levels.items()},
            parse_dates=entry.dates,
        )


def available() -> pd.DataFrame:
    """List the bundled data sets.

    Returns
    -------
    pandas.DataFrame
        Indexed by name, with each set's ``title``, its counts of ``rows`` and ``columns``, and
        the R ``package`` that it came from.

    Examples
    --------
    >>> import medmodels as mm
    >>> mm.datasets.available().loc["lung"].to_dict()
    {'title': 'Survival in advanced lung cancer', 'rows': 228, 'columns': 10, 'package': 'survival'}
    """
    listing = [(e.name, e.title, *load(e.name).shape, e.package) for e in _entries().values()]
    columns = ["name", "title", "rows", "columns", "package"]
    return pd.DataFrame(listing, columns=columns).set_index("name")


def describe(name: str) -> str:
    """Describe a bundled data set.

    Parameters
    ----------
    name : str
        A name from `available`, in any case.

    Returns
    -------
    str
        The study, each column's meaning, the citation, the source and its licence, ready to print.

    Raises
    ------
    DataError
        If no set has that name.

    Examples
    --------
    >>> import medmodels as mm
    >>> print(mm.datasets.describe("orthodont"))
    orthodont: Dental growth in children
    <BLANKLINE>
    A skull distance read from X-rays of 16 boys and 11 girls at ages 8, 10, 12 and 14.
    <BLANKLINE>
    Columns:
      distance  Distance between pituitary and pterygomaxillary fissure, mm
      age       Age, years
      Subject   Child: M01 to M16 and F01 to F11
      Sex       Male or Female
    <BLANKLINE>
    Citation: Potthoff and Roy (1964). A generalized multivariate analysis of variance model
              useful especially for growth curve problems. Biometrika.
    Source:   R package nlme
    Licence:  GPL (>= 2)
    """
    entry = _find(name)
    width = max(map(len, entry.columns))
    lines = [
        f"{entry.name}: {entry.title}",
        "",
        _wrap(entry.description),
        "",
        "Columns:",
        *(_wrap(meaning, f"  {column:{width}}  ") for column, meaning in entry.columns.items()),
        "",
        _wrap(entry.citation, "Citation: "),
        "Source:   a printed table, in none of R's packages"
        if entry.package == "none"
        else f"Source:   R package {entry.package}",
        f"Licence:  {entry.license}",
    ]
    return "\n".join(lines)
