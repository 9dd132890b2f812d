"""Typing slips in text columns, which would otherwise become extra levels or clusters."""

import re
from functools import partial
from unicodedata import normalize

import numpy as np

from medmodels.errors import DataError, listing
from medmodels.formula.values import Factor

NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_TYPED_NUMBER = re.compile(r"\s*[-+\u2212$€£]?\s?[.,]?\d[\d.,'\s]*([eE][-+]?\d+)?\s*[%$€£]?\s*")
_MEASUREMENT = re.compile(
    rf"{_TYPED_NUMBER.pattern}|\s*[<>]?[-\d.,]+(:\d\d| ?[a-zµμ°/]{{2,6}}| \w)\s*"
)
_MAX_DOSES = 20
_DATE = re.compile(
    r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2}"
    r"|\d\d?[-/ ]?[A-Za-z]{3}[-/ ]?(\d\d){1,2}|[A-Za-z]{3,9} \d\d?, \d{4}"
    r"|\d\d? [A-Za-z]{3,9} \d{4}|(19|20)\d\d-[01]\d)([T ]\d\d?:\d\d.*)?\s*"
)
_SAMPLE = 1_000  # of the distinct labels, which is plenty to tell what a column holds


def check_spelling(factor: Factor, name: str) -> None:
    """Refuse labels that differ only by case or by outer spaces."""
    if factor.kind != "text":
        return
    labels = factor.labels
    forms = labels if "".join(labels).isascii() else map(partial(normalize, "NFKC"), labels)
    plain = list(map(str.casefold, map(str.strip, forms)))
    if "." in plain:
        check_is_labels(factor, name)  # in a column of numbers, say that instead
        raise DataError(
            f"Column {name!r} has entries '.', which often mean missing. If so, read the file with "
            f"na_values='.'; if it is a level, write C({name})."
        )
    if len(set(plain)) == len(plain):
        return
    spellings: dict[str, list[str]] = {}
    for key, label in zip(plain, labels, strict=True):
        spellings.setdefault(key, []).append(label)
    clashes = [label for group in spellings.values() if len(group) > 1 for label in group]
    raise DataError(
        f"Column {name!r} has labels that differ only by case, outer spaces or Unicode form: "
        f"{listing(clashes)}. If they are the same, use data[{name!r}].str.strip().str.lower() "
        f"or .str.normalize('NFKC'); if they really differ, write factor({name})."
    )


def check_is_labels(factor: Factor, name: str) -> None:
    """Refuse dates, and text that is mostly numbers or dates."""
    if factor.kind not in ("text", "dates") or not factor.levels:
        return
    sample = list(map(str, factor.levels[:_SAMPLE]))
    if factor.kind == "dates" or 2 * sum(bool(_DATE.fullmatch(s)) for s in sample) > len(sample):
        raise DataError(
            f"Column {name!r} holds dates or durations ({listing(sample[:3])}), which have no "
            f"unit. Make them numbers first, as in (pd.to_datetime(data[{name!r}]) - origin)"
            f".dt.days or data[{name!r}].dt.days, or write factor({name}) for a level for each."
        )
    # A few labels such as "10 mg" are doses; dozens are measurements.
    pattern = _MEASUREMENT if len(sample) > _MAX_DOSES else _TYPED_NUMBER
    numeric = np.array([bool(pattern.fullmatch(label)) for label in sample])
    if not numeric.any():
        return
    counts = np.bincount(factor.codes + 1, minlength=len(sample) + 1)[1 : len(sample) + 1]
    if 2 * numeric.sum() <= len(sample) and 2 * counts[numeric].sum() <= counts.sum():
        return
    odd = [label for label in map(str, factor.levels) if not NUMBER.fullmatch(label)]
    mend = f"pd.to_numeric(data[{name!r}])"
    if not odd:
        problem = f"holds numbers as text ({listing(sample[:3])})"
    elif all("," in label and _TYPED_NUMBER.fullmatch(label) for label in odd):
        problem = f"holds numbers as text, with commas ({listing(odd)})"
        mend = "pd.read_csv(..., decimal=',') or thousands=',', whichever the comma means"
    else:
        problem = f"looks numeric, but these entries are not numbers: {listing(odd)}"
        mend = f"pd.to_numeric(data[{name!r}], errors='coerce'), which makes them missing"
    raise DataError(
        f"Column {name!r} {problem}. Convert it with {mend}, or write C({name}) if it is a factor."
    )
