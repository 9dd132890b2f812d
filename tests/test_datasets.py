"""The bundled data sets agree with their catalog, their docs and their published facts."""

import tomllib
from importlib import resources
from pathlib import Path

import pandas as pd
import pytest

from medmodels.datasets import available, describe, load
from medmodels.errors import DataError

FILES = resources.files("medmodels.datasets")
CATALOG = tomllib.loads((FILES / "catalog.toml").read_text(encoding="utf-8"))
SETS = CATALOG["sets"]
DOCS = Path(__file__).parents[1] / "docs" / "datasets.md"

every_set = pytest.mark.parametrize("name", SETS)


def one_line(text):
    return " ".join(text.split())


def test_catalog_lists_every_file():
    files = {file.name for file in (FILES / "data").iterdir() if file.name.endswith(".csv")}
    assert files == {f"{name}.csv" for name in SETS}


@every_set
def test_documented_columns_are_the_actual_columns(name):
    assert list(load(name).columns) == list(SETS[name]["columns"])


@every_set
def test_factors_have_the_catalog_levels(name):
    factors = load(name).select_dtypes("category")
    found = {column: list(values.cat.categories) for column, values in factors.items()}
    assert found == SETS[name].get("levels", {})
    for column, values in factors.items():
        assert not values.cat.ordered
        # A label that the catalog lacks would load as missing.
        assert set(values.dropna()) == set(found[column])


def test_only_text_column_is_the_one_that_r_has():
    typed = ["number", "bool", "category", "datetime"]
    text = [(name, column) for name in SETS for column in load(name).select_dtypes(exclude=typed)]
    assert text == [("rats", "sex")]


@pytest.mark.parametrize(
    ("name", "column", "levels"),
    [
        ("veteran", "celltype", ["squamous", "smallcell", "adeno", "large"]),
        ("pbc", "sex", ["m", "f"]),
        ("colon", "rx", ["Obs", "Lev", "Lev+5FU"]),
        ("kidney", "disease", ["Other", "GN", "AN", "PKD"]),
        ("insurance", "Age", ["<25", "25-29", "30-35", ">35"]),
        ("heart", "transplant", [0, 1]),
        ("cbpp", "period", [1, 2, 3, 4]),
        ("toenail", "outcome", ["none or mild", "moderate or severe"]),
        ("verbagg", "mode", ["want", "do"]),
    ],
)
def test_levels_are_in_r_order(name, column, levels):
    pd.testing.assert_index_equal(load(name)[column].cat.categories, pd.Index(levels))


@pytest.mark.parametrize(
    ("name", "rows", "event", "events"),
    [
        ("lung", 228, "status == 2", 165),
        ("veteran", 137, "status == 1", 128),
        ("ovarian", 26, "fustat == 1", 12),
        ("pbc", 418, "status == 2", 161),
        ("heart", 172, "event == 1", 75),
        ("cgd", 203, "status == 1", 76),
        ("flchain", 7874, "death == 1", 2169),
        ("nwtco", 4028, "rel == 1", 571),
        ("kidney", 76, "status == 1", 58),
        ("rats", 300, "status == 1", 42),
        ("bladder2", 178, "event == 1", 112),
        ("eortc", 2323, "uncens == 1", 1463),
        ("retinopathy", 394, "status == 1", 155),
        ("colon", 1858, "status == 1 and etype == 2", 452),
        ("bmt", 137, "d3 == 1", 83),
        ("birthwt", 189, "low == 1", 59),
    ],
)
def test_known_event_counts(name, rows, event, events):
    frame = load(name)
    assert (len(frame), len(frame.query(event))) == (rows, events)


@pytest.mark.parametrize(
    ("name", "column", "clusters", "size"),
    [
        ("ohio", "id", 537, 4),
        ("respiratory", "subject", 111, 4),
        ("epilepsy", "id", 59, 4),
        ("spruce", "id", 79, 13),
        ("sleepstudy", "Subject", 18, 10),
        ("orthodont", "Subject", 27, 4),
        ("cake", "recipe", 3, 90),
        ("dyestuff", "Batch", 6, 5),
        ("dyestuff2", "Batch", 6, 5),
        ("grouseticks", "INDEX", 403, 1),
        ("pastes", "sample", 30, 2),
        ("penicillin", "plate", 24, 6),
        ("verbagg", "id", 316, 24),
    ],
)
def test_known_balanced_designs(name, column, clusters, size):
    assert load(name)[column].value_counts().tolist() == [size] * clusters


def test_respiratory_subject_separates_the_centres():
    frame = load("respiratory")
    assert frame["id"].nunique() == 56
    assert len(frame[["center", "id", "subject"]].drop_duplicates()) == 111


def test_epilepsy_has_one_row_per_visit():
    frame = load("epilepsy")
    assert list(frame.columns) == ["id", "visit", "seizures", "trt", "baseline", "age"]
    assert frame["visit"].tolist() == [1, 2, 3, 4] * 59
    assert frame.groupby("trt")["id"].nunique().to_dict() == {0: 28, 1: 31}
    assert frame.query("baseline == 151")["seizures"].tolist() == [102, 65, 72, 63]


def test_dates_logicals_and_missing_values():
    assert load("cgd")["random"].dtype.kind == "M"
    assert load("cgd")["random"].min() == pd.Timestamp("1989-06-07")
    assert load("nwtco")["in.subcohort"].dtype == bool
    assert load("pbc")["trt"].isna().sum() == 106


def test_doubles_keep_every_digit():
    assert load("heart")["year"][0] == pytest.approx(45 / 365.25, rel=1e-15, abs=0)


def test_each_call_returns_a_fresh_frame():
    changed = load("lung")
    changed.loc[0, "time"] = -1
    assert load("lung").loc[0, "time"] == 306


def test_names_ignore_case():
    pd.testing.assert_frame_equal(load("Orthodont"), load("orthodont"))
    assert describe("LUNG") == describe("lung")


@pytest.mark.parametrize("function", [load, describe])
def test_unknown_name_suggests_the_nearest(function):
    with pytest.raises(DataError, match="Did you mean 'veteran'"):
        function("Veterans")


@pytest.mark.parametrize("name", [None, 3, ["lung"], "", "lung.csv"])
def test_other_bad_names_raise_data_error(name):
    with pytest.raises(DataError, match="must be one of"):
        load(name)


def test_available_lists_every_set():
    listing = available()
    assert list(listing.index) == sorted(SETS)
    assert list(listing.columns) == ["title", "rows", "columns", "package"]
    assert listing.loc["ohio"].tolist() == ["Wheeze in Ohio children", 2148, 4, "geepack"]


@every_set
def test_describe_gives_the_whole_entry(name):
    entry, text = SETS[name], one_line(describe(name))
    parts = [entry[key] for key in ("title", "description", "citation", "package")]
    parts += [f"{column} {meaning}" for column, meaning in entry["columns"].items()]
    for part in [*parts, CATALOG["licenses"][entry["package"]]]:
        assert one_line(part) in text


@every_set
def test_licence_file_covers_the_set(name):
    lines = (FILES / "data" / "LICENSES.md").read_text(encoding="utf-8").splitlines()
    package = SETS[name]["package"]
    (row,) = (line for line in lines if line.startswith(f"| {package} |"))
    assert f"`{name}.csv`" in row
    assert f"| {CATALOG['licenses'][package]} |" in row


def test_docs_table_lists_every_set():
    expected = []
    for name, row in available().iterrows():
        study = SETS[name]["citation"].partition(").")[0] + ")"
        expected.append(
            f"| `{name}` | {row['title']} | {row['rows']} | {study} | {row['package']} |"
        )
    lines = DOCS.read_text(encoding="utf-8").partition("## The sets")[2].splitlines()
    assert [line for line in lines if line.startswith("| `")] == expected
