"""Every call that takes a formula, on data as people type it and on data that cannot be fitted.

tests/test_traps_data.py goes deeper, for the regressions.
"""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import polars as pl
import pytest
from checks import assert_close
from conftest import MODELS
from scipy.stats import weibull_min

import medmodels as mm

# The chains are short: only their sameness is on trial.
pytestmark = pytest.mark.filterwarnings(
    "ignore::medmodels.ConvergenceWarning", "ignore:.*nearly Weibull"
)
SHORT = {"chains": 2, "draws": 20, "seed": 1, "progress": False}
SURV = "Surv(time, status)"
BY_RANK = {
    "coxph",
    "coxme",
    "cch",
    "rates",
    "finegray",
    "multistate",
    "local_cox",
    "survfit",
    "survdiff",
}


@dataclass
class Case:
    formula: str
    response: str
    options: dict = field(default_factory=dict)
    numbers: object = lambda fit: [*fit.params, *fit.bse]
    is_series: bool = False


def regression(model):
    response = "time" if "Surv" in model.template else "ill" if "ill" in model.template else "y"
    return Case(model.template.format("x + arm"), response, model.options)


CASES = {name: regression(model) for name, model in MODELS.items()} | {
    "clogit": Case("ill ~ x + arm + strata(visit)", "ill"),
    "cch": Case(f"{SURV} ~ x + arm", "time", {"subcoh": "srs"}),
    "rates": Case(f"{SURV} ~ x + arm", "time", {"id": "row"}),
    "finegray": Case("Surv(time, end) ~ x + arm", "time", {"etype": "death"}),
    "multistate": Case("Surv(time, end) ~ x + arm", "time"),
    "extended_hazard": Case(f"{SURV} ~ x + arm", "time", numbers=lambda fit: fit.params),
    "hare": Case(f"{SURV} ~ x + arm", "time"),
    "local_cox": Case(f"{SURV} ~ x", "time", numbers=lambda fit: fit.curve()),
    "hazard": Case(f"{SURV} ~ arm", "time", numbers=lambda fit: fit.at(20)),
    "survfit": Case(f"{SURV} ~ arm", "time", numbers=lambda fit: fit.at(20).iloc[:, :4]),
    "survdiff": Case(f"{SURV} ~ arm", "time", numbers=lambda test: test.statistic),
    "partial_linear": Case("y ~ x + arm | id", "y", {"time": "when"}),
    "nlme": Case(
        "y ~ a + exp(b * x)",
        "y",
        {"fixed": "a ~ arm", "random": "a ~ 1 | id", "start": {"a": 0, "b": 0.2}},
    ),
    "changepoint": Case("y ~ x + arm | id", "y", {"time": "visit", "knot": "common", **SHORT}),
    "local_trend": Case("y ~ x + arm", "y", {"time": "year"}, is_series=True),
    "aids_epidemic": Case(
        "y ~ x + arm",
        "y",
        {"time": "year", "incubation": weibull_min(2.5, scale=11), **SHORT},
        is_series=True,
    ),
    "carcinogenesis": Case(
        "y ~ x + arm", "y", {"age": ("year", "next"), "exposure": "people"}, is_series=True
    ),
    "saturating_curve": Case("hazard ~ x", "hazard", is_series=True),
}


@dataclass
class Fitter:
    name: str
    case: Case
    data: pd.DataFrame

    def __call__(self, data, formula=None, **options):
        return getattr(mm, self.name)(
            formula or self.case.formula, data, **self.case.options | options
        )

    def uses(self, column):
        text = self.case.formula + self.case.options.get("fixed", "")
        return column in text.replace("exp", "")

    def assert_same(self, fit, other, rtol=1e-9):
        assert_close(self.case.numbers(fit), self.case.numbers(other), rtol)


@pytest.fixture(params=CASES)
def fitter(request, study):
    case, rng = CASES[request.param], np.random.default_rng(3)
    if not case.is_series:
        ends = np.where(
            study["status"], np.where(study["dose"] > 3, "death", "relapse"), "censored"
        )
        return Fitter(
            request.param,
            case,
            study.assign(end=ends, row=study.index, when=study["visit"] + study["w"]),
        )
    years = np.arange(30, 60)
    series = {
        "year": years,
        "next": years + 1,
        "arm": study["arm"][:120:4].to_numpy(),
        "people": 100_000,
    }
    series |= {"x": np.linspace(0.1, 3, 30) + rng.uniform(0, 0.1, 30)}
    series |= {"hazard": np.sort(rng.gamma(20, series["x"] ** 1.5))}
    return Fitter(
        request.param, case, pd.DataFrame(series).assign(y=rng.poisson((years - 25) ** 1.5))
    )


def test_no_fitter_is_left_out():
    calls = {name: getattr(mm, name) for name in mm.__all__}
    functions = {name: call for name, call in calls.items() if inspect.isfunction(call)}
    taking = {
        name for name, call in functions.items() if "formula" in inspect.signature(call).parameters
    }
    assert taking - set(CASES) == {"model_matrix", "ods_plan", "surv_split"}


def test_data_as_typed_give_the_clean_result(fitter):
    """D3, D4, D5, D7 and D11, and the caller's data are unchanged."""
    data, column = fitter.data, "x" if fitter.uses("x") else "arm"
    want = fitter(data, subset=~data.index.isin([7, 20]))
    holed = data.assign(**{column: data[column].mask(data.index.isin([7, 20]))}, unused=np.nan)
    levels = ["none", *sorted(data["arm"].unique())]
    for typed in (
        holed.set_axis(np.arange(len(data)) % 10).convert_dtypes(dtype_backend="pyarrow"),
        holed.assign(arm=pd.Categorical(holed["arm"], levels)).convert_dtypes(),
        holed.astype(object).where(holed.notna(), "").reindex(range(len(data) + 3)),
        pl.from_pandas(holed),
    ):
        before = pickle.loads(pickle.dumps(typed))
        fitter.assert_same(fitter(typed), want)
        assert typed.equals(before)
    with pytest.raises(mm.DataError, match=f"{column} is missing in rows 7, 20"):
        fitter(holed, missing="raise")


def test_ambiguous_data_are_refused(fitter):
    """D3, D6 and D11, and infinities."""
    data, first = fitter.data, fitter.data.index == 0
    changes = [(fitter.case.response, lambda v: v.astype(float).mask(first, np.inf), "")]
    if fitter.uses("x"):
        changes += [
            ("x", lambda v: v.mask(first, np.inf), "x"),
            ("x", lambda v: v.astype(str).mask(first, "<5"), "'x'.*'<5'"),
            ("x", lambda v: v.astype(str).str.replace(".", ","), "'x'.*commas"),
            ("x", lambda v: pd.to_datetime(v, unit="D"), "'x'.*dates"),
        ]
    if fitter.uses("arm"):
        changes += [("arm", lambda v: v.mask(first, v[1].title() + " "), "'arm'.*differ only")]
    for column, change, message in changes:
        with pytest.raises(mm.DataError, match=message or None):
            fitter(data.assign(**{column: change(data[column])}))


def test_unknown_options_and_code_are_refused(fitter):
    """D10 and D12."""
    with pytest.raises(TypeError, match="Did you mean 'subset'"):
        fitter(fitter.data, subsets="x > 0")
    for term in ("__import__('os')", "x.__class__", "log(" * 100 + "x" + ")" * 100):
        with pytest.raises(mm.FormulaError):
            fitter(fitter.data, fitter.case.formula.replace("~", f"~ {term} +"))


def test_no_rows_one_row_and_one_cluster(fitter):
    data = fitter.data
    with pytest.raises(mm.DataError):
        fitter(data[:0])
    if fitter.name == "survfit":
        assert fitter(data[data["status"] == 1][:1].assign(time=5)).median.item() == 5
    else:
        with pytest.raises((mm.DataError, mm.FormulaError)):
            fitter(data[:1])
    if "| id" in fitter.case.formula + fitter.case.options.get("random", ""):
        with pytest.raises(mm.DataError, match="All rows have the same id"):
            fitter(data[:20].assign(id=1, visit=range(1, 21)))


def test_a_constant_response(fitter):
    data = fitter.data.assign(**{fitter.case.response: 20 if "Surv" in fitter.case.formula else 1})
    if fitter.name in BY_RANK:  # one risk set, which the censored are in however long they stay
        fitter.assert_same(fitter(data), fitter(data.assign(time=21 - data["status"])), 1e-6)
    else:
        with pytest.raises(mm.DataError):
            fitter(data)


def test_threads_and_pickles(fitter):
    want = fitter(fitter.data)
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(fitter, [fitter.data] * 3):
            fitter.assert_same(fit, want)
    assert str(pickle.loads(pickle.dumps(want))) == str(want)
