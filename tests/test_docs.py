"""The vignettes and the examples in the manual run, and give the numbers that their text quotes."""

import re
import runpy
from pathlib import Path

import joblib
import numpy as np
import published
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def ratio(fit, term):
    return round(float(np.exp(fit.params[term])), 2)


QUOTED = {
    "demo": lambda v: v["cox"].converged and v["ar1"].converged,
    "lung_cancer_survival": lambda v: (
        [ratio(v[f], "sex[T.female]") for f in ("crude", "adjusted", "weibull")]
        == [0.59, 0.58, 1.49]
        and round(v["gain"]["difference"].item()) == 124
    ),
    "recurrent_infections": lambda v: (
        (v["first"].n_events, v["every"].n_events, ratio(v["every"], "treat[T.rIFN-g]"))
        == (44, 76, 0.33)
        and v["drift"]["fit"].round(2).tolist() == [0.26, 0.4]
    ),
    "treatment_by_centre": lambda v: (
        v["spread"].round(1).tolist() == [1.4, 3.2]
        and v["varies"]["p_value"].item() < 0.01
        and round(v["shares"].loc["center", "share"], 2) == 0.06
    ),
    "nonlinear_risk": lambda v: (
        v["ratios"].round(1).tolist() == [1.3, 3.1, 1.1]
        and v["rates"].at(1)["hazard"].round(2).tolist() == [0.03, 0.19]
        and v["found"].is_proportional
    ),
    "frailty_study": published.holding(published.xu_and_donohue),
    "marrow_transplant": published.holding(published.gardiner),
    "changing_rate_ratio": published.holding(published.cai_and_schaubel),
    "saturating_hazard": published.holding(published.yuan),
    "epilepsy_seizures": lambda v: (
        [ratio(v[name], "trt") for name in ("fit", "without")] == [0.99, 0.8]
    ),
    "sleep_deprivation": lambda v: (
        round(v["slopes"].params["Days"], 1) == 10.5 and (v["own"] < 0).sum() == 1
    ),
    "toenail_infection": lambda v: (
        [round(v[f].cov_re.iloc[0, 0] ** 0.5, 1) for f in ("laplace", "fit")] == [4.6, 4.0]
    ),
    "wilms_case_cohort": lambda v: (
        [ratio(f, "unfavourable") for f in v["fits"].values()][:3] == [4.87, 2.85, 4.3]
        and v["fit"].nobs == 1154
    ),
    "costly_assay": lambda v: (
        round(v["risks"]["naive"] / v["risks"]["whole cohort"]) == 3
        and abs(v["repeats"].mean() - v["fits"]["whole cohort"].params["chains"]) < 0.1
        and v["slopes"]["naive"].params["chains"] < 1.5 * v["rows"]["whole cohort"][0]
    ),
    "testis_cancer_forecast": lambda v: (
        v["later"].between(v["ahead"]["lower"], v["ahead"]["upper"]).all()
    ),
    "swiss_epidemic": lambda v: (
        ratio(v["fit"], "july[T.True]") == pytest.approx(1.7, abs=0.06)
        and 1980 < v["fit"].states["infections", "median"].idxmax() < 1985
        and 3 < v["table"]["infected", "median"].max() / v["table"]["infected", "median"].min() < 4
    ),
    "british_doctors": lambda v: (
        np.ptp(v["by_stages"]["aic"]) < 4 and round(v["risks"]["fit"][20], 1) == 0.1
    ),
    "trial_with_dropout": lambda v: (
        v["primary"][["estimate", "conf_low", "conf_high"]].round(2).tolist() == [0.93, 0.75, 1.16]
        and v["naive"].table["estimate"].tolist() == pytest.approx([1.35, 1.35], abs=0.01)
    ),
    "seizure_correlation": published.holding(published.chaganty_and_mav),
    "selection_studies": published.holding(published.dziak_and_huo),
    "choosing_predictors": lambda v: (
        v["full"].nobs == 276
        and (v["subsets"].table["delta"][:10] < 4).all()
        and v["subsets"].table["terms"][:10].str.contains("bili").all()
        and v["steps"].terms == v["subsets"].terms
    ),
    "viral_decay": lambda v: (
        v["half_lives"].round().loc["late"].tolist() == [40, 27, 71]
        and (np.log(2) / v["rates"].loc["late"]).round().tolist() == [40, 61, 82]
    ),
    "immune_recovery": lambda v: (
        round(v["fit"].draws["mean knot"].mean()) == 4
        and v["fit"].draws["dropout: level"].quantile(0.975) < 0
        and v["fit"].dic < v["common"].dic - 10
    ),
    "planning_a_trial": lambda v: (
        round(v["boot"].conf_int().iloc[0, 1], 2) == 0.62
        and v["power"].loc[120].round(1).tolist() == [0.8, 0.7]
        and v["power"].loc[240].min() > 0.8
    ),
    "low_birth_weight": lambda v: round(v["grams"].params["smoke"], -1) == -390,
}


@pytest.mark.filterwarnings("ignore:.*non-interactive")
@pytest.mark.parametrize("path", sorted((ROOT / "vignettes").glob("*.py")), ids=lambda p: p.stem)
def test_vignette(path):
    with joblib.parallel_config(n_jobs=1):  # workers could not import a module that runpy made
        assert QUOTED[path.stem](runpy.run_path(str(path)))
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    text = page.read_text(encoding="utf-8")
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.S)), encoding="utf-8")
    runpy.run_path(str(script))
    links = re.findall(r"\]\((?!http)([\w./]+)(?:#[\w-]+)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
