"""Every call that takes a formula, on data as people type it and on data that cannot be fitted.

tests/test_traps_data.py tries more forms of some of these slips, on the regressions.
"""

import inspect
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal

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
    rows: int | None = None  # fewer, for a slow fitter


def regression(model):
    response = "time" if "Surv" in model.template else "ill" if "ill" in model.template else "y"
    return Case(model.template.format("x + arm"), response, model.options)


CASES = {name: regression(model) for name, model in MODELS.items()} | {
    "clogit": Case("ill ~ x + arm + strata(visit)", "ill"),
    "cch": Case(f"{SURV} ~ x + arm", "time", {"subcoh": "srs"}),
    "rates": Case(f"{SURV} ~ x + arm", "time", {"id": "row"}),
    "finegray": Case("Surv(time, end) ~ x + arm", "time", {"etype": "death"}),
    "multistate": Case("Surv(time, end) ~ x + arm", "time"),
    "extended_hazard": Case(f"{SURV} ~ x + arm", "time", {"knots": 2}, lambda fit: fit.params),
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
    "changepoint": Case(
        "y ~ x + arm | id", "y", {"time": "visit", "knot": "common", **SHORT}, rows=80
    ),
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
BY_GROUP = ["hazard", "survfit", "survdiff"]
ONE_TERM = ["local_cox", "saturating_curve"]
WITH_DESIGN = [name for name in CASES if name not in BY_GROUP + ONE_TERM]
WITH_STATUS = [name for name, case in CASES.items() if SURV in case.formula]
WITH_CAUSES = ["finegray", "multistate"]
BINARY = [name for name, case in CASES.items() if case.response == "ill"]
PREDICTING = [*WITH_DESIGN, "saturating_curve"]
CLEAN_FITS = {}


def only(names):
    return pytest.mark.parametrize("fitter", names, indirect=True)


@dataclass
class Fitter:
    name: str
    case: Case
    data: pd.DataFrame

    def __call__(self, data, formula=None, **options):
        return getattr(mm, self.name)(
            formula or self.case.formula, data, **self.case.options | options
        )

    def on(self, terms, data, **options):
        """With other terms in place of x and arm."""
        if self.name == "nlme":
            return self(data, fixed=f"a ~ {terms}", **options)
        return self(
            data, re.sub(rf"\b{re.escape(self.terms)}\b", terms, self.case.formula), **options
        )

    @property
    def terms(self):
        return "arm" if self.name in [*BY_GROUP, "nlme"] else "x" + " + arm" * self.uses("arm")

    @property
    def clean(self):
        if self.name not in CLEAN_FITS:
            CLEAN_FITS[self.name] = self(self.data)
        return CLEAN_FITS[self.name]

    def without(self, data, extra):
        """The fit that is due when `extra` rows drop out. For cch they were drawn all the same."""
        return self(data, subset=~extra) if self.name == "cch" else self.clean

    @property
    def columns(self):
        """Those that the formula or an option names."""
        words = re.findall(r"\w+", f"{self.case.formula} {list(self.case.options.values())}")
        return [column for column in self.data if column in words]

    def uses(self, column):
        return column in self.columns

    def takes(self, option):
        return option in inspect.signature(getattr(mm, self.name)).parameters

    def predict(self, fit, data=None, **options):
        """A row for each of the data's, and a column for each transition."""
        if self.name in ("hare", "extended_hazard"):
            options["times"] = 20
        found = fit.predict(data, **options)
        return found.to_numpy().reshape(-1, 2 if self.name == "multistate" else 1)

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
            study.assign(end=ends, row=study.index, when=study["visit"] + study["w"])[: case.rows],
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
    series |= {"age": study["age"][:120:4].to_numpy()}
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


def test_no_prediction_is_left_out(fitter):
    assert hasattr(fitter.clean, "predict") == (fitter.name in PREDICTING)


def test_data_as_typed_give_the_clean_result(fitter):
    """D3, D4, D5, D7 and D11, and the caller's data are unchanged."""
    data, column = fitter.data, "x" if fitter.uses("x") else "arm"
    want = fitter(data, subset=~data.index.isin([7, 20]))
    holed = data.assign(**{column: data[column].mask(data.index.isin([7, 20]))}, unused=np.nan)
    decimals = holed.assign(x=holed["x"].map(Decimal))
    levels = ["none", *sorted(data["arm"].unique())]
    for typed in (
        holed.set_axis(np.arange(len(data)) % 10).convert_dtypes(dtype_backend="pyarrow"),
        holed.assign(arm=pd.Categorical(holed["arm"], levels)).convert_dtypes(),
        decimals.astype(object).where(holed.notna(), "").reindex(range(len(data) + 3)),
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
    for option in ["strata"] + ["weights"] * (not fitter.takes("weights")):
        with pytest.raises(TypeError, match=f"no option '{option}'"):
            fitter(fitter.data, **{option: "x"})
    parameters = inspect.signature(getattr(mm, fitter.name)).parameters.values()
    assert inspect.Parameter.VAR_KEYWORD not in [parameter.kind for parameter in parameters]
    for term in ("__import__('os')", "x.__class__", "log(" * 100 + "x" + ")" * 100):
        with pytest.raises(mm.FormulaError):
            fitter(fitter.data, fitter.case.formula.replace("~", f"~ {term} +"))


@only([*BINARY, "ods", "twophase"])
def test_d1_a_binary_response(fitter):
    data, formula, options = fitter.data, None, {}
    if fitter.name not in BINARY:  # sampled by the outcome: every case, and half of the rest
        formula = fitter.case.formula.replace("y ~", "ill ~")
        options = {"family": "binomial", "cutpoints": None}
        data = data.assign(assay=data["w"].where(data["srs"] | (data["ill"] == 1)))
    ill, want = data["ill"], fitter(data, formula, **options)
    assert want.params["x"] > 0
    assert "ill = 1" in str(want.summary())
    for coded, event in [
        (ill == 1, "ill is true"),
        (ill.map({0: "no", 1: "yes"}), "ill = yes"),
        (pd.Categorical(ill.map({0: "well", 1: "sick"}), ["well", "sick"]), "ill = sick"),
        (pd.Categorical(ill + 1), "ill = 2"),
    ]:
        fit = fitter(data.assign(ill=coded), formula, **options)
        fitter.assert_same(fit, want)
        assert event in str(fit.summary())
    with pytest.raises(mm.DataError, match="ill lies outside 0 to 1.*ill == 2"):
        fitter(data.assign(ill=ill + 1), formula, **options)


@only(WITH_STATUS)
def test_d1_a_status(fitter):
    data, status = fitter.data, fitter.data["status"]
    for coded, event in [(status == 1, "status is true"), (status + 1, "status = 2")]:
        fit = fitter(data.assign(status=coded))
        fitter.assert_same(fit, fitter.clean)
        assert event in str(fit.summary())
    with pytest.raises(mm.DataError, match="Say which is the event, as in status == 'yes'"):
        fitter(data.assign(status=status.map({0: "no", 1: "yes"})))


@only(WITH_CAUSES)
def test_d1_a_status_with_causes(fitter):
    data = fitter.data
    coded = data.assign(end=data["end"].map({"censored": 1, "death": 2, "relapse": 3}))
    options = {"etype": 2} if fitter.takes("etype") else {}
    with pytest.raises(mm.DataError, match="status end.*Name the code for no event"):
        fitter(coded, **options)
    fit = fitter(coded, censored=1, **options)
    fitter.assert_same(fit, fitter.clean)
    assert ("where end = 2" if options else "where end is not 1") in str(fit.summary())


@only([name for name, case in CASES.items() if case.response in ("y", "hazard")])
def test_d1_labels_are_no_measurement(fitter):
    name = fitter.case.response
    labels = np.where(fitter.data[name] > fitter.data[name].median(), "yes", "no")
    with pytest.raises(mm.DataError, match=rf"\b{name}\b.*(labels|numbers)"):
        fitter(fitter.data.assign(**{name: labels}))


def test_d2_powers_and_dotted_names(fitter):
    data, signs = fitter.data, (-1) ** np.arange(len(fitter.data))
    if fitter.terms == "arm":
        codes = data["arm"].map({"drug": 1, "placebo": 2, "surgery": 3})
        fit = fitter.on("factor(arm.code^2)", data.assign(**{"arm.code": signs * codes}))
    else:
        data = data.assign(**{"x.part": data["x"] / 4}, two=2 * signs)
        fit = fitter.on(fitter.terms.replace("x", "I(x.part * two^2)"), data)
    fitter.assert_same(fit, fitter.clean)


def test_d2_the_dot_leaves_out_columns_with_a_role(fitter):
    data = fitter.data[sorted(fitter.columns, key=lambda column: column != "x")]
    if fitter.name == "nlme":  # its right side is arithmetic, and each parameter names its terms
        with pytest.raises(mm.FormulaError, match="fixed must be a formula such as"):
            fitter.on(".", data)
    else:
        fitter.assert_same(fitter.on(".", data), fitter.clean)


def test_d2_a_bar_is_grouping(fitter):
    terms, data = f"{fitter.terms} + (1 | site)", fitter.data.assign(site=fitter.data.index % 7)
    if fitter.name in ("lmer", "glmer"):
        assert dict(fitter.on(terms, data).n_groups) == {"site": 7, "id": 60}
    else:
        message = r"random effect \(1 \| site\)|(one|a) random inter|one factor|plain terms"
        with pytest.raises(mm.FormulaError, match=message):
            fitter.on(terms, data)


def test_d3_d7_a_hole_in_each_column(fitter):
    """The rows with holes are the only ones at the first level of arm."""
    data = fitter.data.assign(copies=1)
    options = {"freq_weights": "copies"} if fitter.takes("freq_weights") else {}
    columns = [name for name in fitter.columns if name != "assay"] + [*options.values()]
    if fitter.name == "cch":  # its design is read from all the rows
        for column, option in [("srs", "subcoh"), ("copies", "freq_weights")]:
            columns.remove(column)
            with pytest.raises(mm.DataError, match=f"{option} must be.*row 4"):
                fitter(data.assign(**{column: data[column].mask(data.index == 4)}), **options)
    extra = data[: len(columns)].assign(arm="absent").astype(object)
    for row, column in enumerate(columns):
        extra.loc[row, column] = None
    holed = pd.concat([extra, data], ignore_index=True)
    fit = fitter(holed, **options)
    fitter.assert_same(fit, fitter.without(holed, holed.index < len(columns)))
    assert f"{len(columns)} dropped for missing values" in str(fit.summary())


@pytest.mark.parametrize("term", ["log(k - 1)", "sqrt(k - 2)", "cut(k, c(1, 4, 8))"])
def test_d3_a_transform_that_fails(fitter, term):
    with pytest.raises(mm.DataError, match=f"{re.escape(term)} is .*undefined in rows 3, 11,"):
        fitter.on(term, fitter.data.assign(k=(fitter.data.index + 5) % 8 + 1))


@only(PREDICTING)
def test_d4_results_come_in_the_order_of_the_rows(fitter):
    holed = pd.concat([fitter.data, fitter.data[:2].assign(x=np.nan)], ignore_index=True)
    shuffled = holed.sample(frac=1, random_state=0)
    stacked, kept = shuffled.set_axis(holed.index % 10), shuffled["x"].notna().to_numpy()
    if fitter.name in ("aids_epidemic", "carcinogenesis"):  # the order moves the draws, or the stop
        clean = fitter(shuffled[kept])
        assert_close(clean.resid + clean.fittedvalues, shuffled["y"][kept], 1e-12)
    else:
        clean = fitter.without(holed, holed["x"].isna())
    if fitter.name == "cch":  # the rest of the cohort is only counted
        kept = kept & (shuffled["srs"] | (shuffled["status"] == 1)).to_numpy()
    fit = fitter(stacked)
    fitter.assert_same(fit, clean, MODELS[fitter.name].rtol if fitter.name in MODELS else 1e-8)
    labels = stacked.index[kept].repeat(2 if fitter.name == "multistate" else 1)
    for name in ("resid", "fittedvalues"):
        assert getattr(fit, name).index.get_level_values(0).equals(labels)
        assert_close(getattr(fit, name), getattr(clean, name).loc[shuffled.index[kept]], 1e-7)
    assert_close(fitter.predict(fit, stacked)[kept], fitter.predict(fit), 1e-12)


@only([*WITH_DESIGN, *BY_GROUP])
def test_d7_one_level_left(fitter):
    data = fitter.data.astype({"arm": "category"})
    if fitter.name in ("hazard", "survfit"):  # one curve is an answer
        fit = fitter(data, subset="arm == 'drug'")
        fitter.assert_same(fit, fitter.on("1", data[data["arm"] == "drug"]))
    else:
        with pytest.raises(mm.DataError, match="arm has only one level"):
            fitter(data, subset="arm == 'drug'")


@only([name for name in WITH_DESIGN if name != "hare"])
def test_d8_collinear_columns(fitter):
    units = {"months": 12, "tiny": 1e-9, "huge": 1e9}
    data = fitter.data.assign(**{name: fitter.data["age"] * unit for name, unit in units.items()})
    message = ".*".join(f"{name}' is collinear with '[^']*age'" for name in units)
    options = {"draws": 200} if "draws" in fitter.case.options else {}
    with pytest.warns(mm.AliasWarning, match=message):
        fit = fitter.on("age + months + tiny + huge + x", data, **options)
    reduced = fitter.on("age + x", data, **options)
    aliased = fit.params.index.str.contains("|".join(units))
    assert aliased.any()
    assert fit.params[aliased].isna().all()
    assert len(re.findall(r"(months|tiny|huge) +aliased", str(fit.summary()))) == aliased.sum()
    assert fit.params.index[~aliased].equals(reduced.params.index)
    if options:  # rounding leads to other draws, so the two agree to four Monte Carlo errors
        error = 4 * np.sqrt(sum(1 / own.diagnostics["ess_bulk"] for own in (fit, reduced)))
        for name in ("age", "x"):
            assert abs(fit.params[name] - reduced.params[name]) < error[name] * reduced.bse[name]
            assert fit.bse[name] == pytest.approx(reduced.bse[name], rel=error[name] / np.sqrt(2))
        return
    rtol = 1e-5 if fitter.name == "carcinogenesis" else 1e-7  # its Hessian is a difference quotient
    assert_close(fit.tidy()[~aliased].iloc[:, 1:], reduced.tidy().iloc[:, 1:], rtol)
    assert_close(*(own.glance().select_dtypes("number") for own in (fit, reduced)), 1e-7)
    assert_close(fitter.predict(fit, data), fitter.predict(reduced, data), 1e-7)


@only(["hare"])
def test_d8_a_search_passes_over_collinear_columns(fitter):
    data = fitter.data.assign(months=12 * fitter.data["x"])
    with pytest.warns(mm.AliasWarning, match="'months' is collinear with 'x'"):
        fit = fitter.on("x + months + arm", data)
    assert fit.params.index.equals(fitter.clean.params.index)
    fitter.assert_same(fit, fitter.clean)
    assert "aliased" in str(fit.summary())


@only(WITH_DESIGN)
def test_d8_small_units_are_not_collinearity(fitter):
    data = fitter.data.assign(small=fitter.data["x"] * 2.0**-40)
    fit = fitter.on("small + arm", data)
    want = fitter.on("x + arm", data) if fitter.name == "nlme" else fitter.clean
    assert_close(fit.tvalues, want.tvalues, 1e-7)
    assert_close(fitter.predict(fit), fitter.predict(want), 1e-7)


@only(BY_GROUP + ONE_TERM)
def test_d8_a_copy_where_there_are_no_slopes(fitter):
    data = fitter.data.assign(copy=fitter.data[fitter.terms])
    if fitter.name in BY_GROUP:
        fitter.assert_same(fitter.on("arm + copy", data), fitter.clean)
    else:
        with pytest.raises(mm.FormulaError, match="one numeric term|as in hazard ~ time"):
            fitter.on("x + copy", data)


@only(WITH_DESIGN)
def test_d9_prediction(fitter):
    columns = np.random.default_rng(5).uniform(size=(5, len(fitter.data)))
    data = fitter.data.assign(**dict(zip("pqrst", columns, strict=True)))
    fit = fitter.on(
        "arm + poly(x, 2) + ns(p, 2) + bs(q, df=4) + scale(r) + cut(s, 2) + I(t - mean(t))", data
    )
    assert_close(fitter.predict(fit, data[7:8]), fitter.predict(fit)[7], 1e-9)
    with pytest.raises(mm.DataError, match="'Drug'.*known levels are 'drug', 'placebo', 'surgery'"):
        fitter.predict(fit, data.assign(arm="Drug"))
    with pytest.warns(mm.ExtrapolationWarning, match=r"bs\(q, df=4\)"):
        assert np.isfinite(fitter.predict(fit, data[7:8].assign(q=1.1))).all()
    beyond = pd.concat([data[7:8]] * 3, ignore_index=True).assign(p=[1.1, 1.2, 1.3])
    if fitter.name in ("hare", "extended_hazard", "aids_epidemic"):  # no scale of theirs is linear
        assert np.isfinite(fitter.predict(fit, beyond)).all()
        return
    if fitter.name == "carcinogenesis":
        line = np.log(fitter.predict(fit, beyond))
    elif fitter.name in ("partial_linear", "nlme", "changepoint"):
        line = fitter.predict(fit, beyond)
    else:
        is_lp = "Surv" in fitter.case.formula or fitter.name == "clogit"
        line = fitter.predict(fit, beyond, type="lp" if is_lp else "link")
    steps = np.diff(line, axis=0)
    assert steps.all()
    assert_close(steps[1], steps[0], 1e-9)


@only(["saturating_curve"])
def test_d9_prediction_from_one_term(fitter):
    fit = fitter.on("I(x / mean(x))", fitter.data)
    assert_close(fit.predict(fitter.data[7:8]), fitter.clean.fittedvalues[7], 1e-7)


@only([*WITH_DESIGN, *BY_GROUP])
def test_d11_d12_labels_are_taken_as_typed_and_stay_text(fitter):
    text = r"<script>&\input{x}_%"
    labels = {"drug": "A" + text, "placebo": "a" + text, "surgery": "b" + text}
    data = fitter.data.assign(arm=pd.Categorical(fitter.data["arm"].map(labels), labels.values()))
    fit = fitter(data)
    fitter.assert_same(fit, fitter.clean)
    if fitter.name == "hare":  # it prints only the terms that it chose
        fit = fitter(data, penalty=0.1, max_terms=8)
    summary = fit.summary()
    assert "<script>" not in summary._repr_html_()
    assert "&lt;script&gt;&amp;" in summary.as_html()
    assert r"\textbackslash{}input\{x\}\_\%" in summary.as_latex()


@only([name for name, case in CASES.items() if "| id" in f"{case.formula} {case.options}"])
def test_d11_ids(fitter):
    data, ids = fitter.data, fitter.data["id"]
    for valid in (ids.map("{:03}".format), ids + 2**60):
        fitter.assert_same(fitter(data.assign(id=valid)), fitter.clean)
    with pytest.raises(mm.DataError, match="'id'.*'P17 '"):
        fitter(data.assign(id=ids.map("P{}".format).mask(data.index == 68, "P17 ")))


def test_d12_limits(fitter):
    rows = np.arange(240)
    data = fitter.data.iloc[rows % len(fitter.data)].assign(level=rows + 0.5, u=rows, v=-rows)
    limits = [("x + " * 30_000 + "x", "100,000 characters")]
    limits += [(f"({'+'.join(f'I(x + {k})' for k in range(150))})^2", "5,000 terms")]
    if fitter.name not in BY_GROUP:  # their groups are only the combinations that occur
        limits += [("factor(u):factor(v)", r"factor\(u\):factor\(v\).*limit")]
    limits += [("factor(level)", r"factor\(level\).*continuous")]
    for terms, message in limits:
        with pytest.raises(mm.FormulaError, match=message):
            fitter.on(terms, data)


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


@only([name for name in WITH_DESIGN if name != "extended_hazard"])
def test_no_covariates(fitter):
    fit = fitter.on("1", fitter.data)
    assert str(fit.summary())
    assert np.isfinite(fitter.predict(fit, fitter.data[:5])).all()


def test_a_constant_response(fitter):
    data = fitter.data.assign(**{fitter.case.response: 20 if "Surv" in fitter.case.formula else 1})
    if fitter.name in BY_RANK:  # one risk set, which the censored are in however long they stay
        fitter.assert_same(fitter(data), fitter(data.assign(time=21 - data["status"])), 1e-6)
    else:
        with pytest.raises(mm.DataError):
            fitter(data)


def test_threads_and_pickles(fitter):
    want = fitter.clean
    with ThreadPoolExecutor(3) as pool:
        for fit in pool.map(fitter, [fitter.data] * 3):
            fitter.assert_same(fit, want)
    assert str(pickle.loads(pickle.dumps(want))) == str(want)
