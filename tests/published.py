"""Checks of the vignettes' variables against printed tables. Each asserts, and returns true."""

import re

import numpy as np
import pandas as pd
from checks import FOLDER

import medmodels as mm

STATES = {"0": "transplant", "1": "recovered", "2": "failed"}


def printed(name):
    return pd.read_csv(FOLDER / "published" / f"{name}.csv", na_values="<0.0001").fillna(0)


def assert_near(got, want, tolerance):
    np.testing.assert_allclose(np.asarray(got, float), np.asarray(want, float), 0, tolerance)


def assert_coefficients(tidy, table):
    found = tidy.set_index(tidy["term"].map(lambda name: re.sub(r"group\[T\.(\w+)\]", r"\1", name)))
    terms = table["term"]
    if "transition" in table:
        terms = table["transition"].map(lambda t: f"{STATES[t[0]]} -> {STATES[t[-1]]}:") + terms
    assert_near(found.loc[terms, ["estimate", "std_error"]], table[["coef", "se"]], 2e-4)
    assert_near(found.loc[terms, "p_value"], table["p_value"], 3e-4)


def gardiner(variables):
    tables, final = variables["tables"], variables["final"]
    for number in (3, 5):
        table = printed(f"gardiner_6_{number}")
        assert_near(tables[number].iloc[:, :3], table[["hazard_ratio", "lcl", "ucl"]], 2e-3)
        assert_near(tables[number]["p_value"], table["p_value"], 3e-4)
    for number in (4, 7, 9):
        assert_coefficients(tables[number], printed(f"gardiner_6_{number}"))
    assert_coefficients(final.tidy(), printed("gardiner_6_10"))
    assert_coefficients(final.tidy(), printed("gardiner_6_11").assign(transition="0->1"))
    assert tables[6].to_numpy().tolist() == [[1, 120, 16], [53, 0, 67]]
    assert tables[8].to_numpy().tolist() == [[137, 120, 17], [137, 16, 121], [120, 67, 53]]
    assert round(-2 * variables["full"].llf, 3) == 683.042
    multiple, single = variables["paths"].values()
    assert_near(multiple.table["statistic"][1:], [46.002, 16.840, 17.009], 5e-4)
    assert multiple.table["test_df"].tolist()[1:] == [7, 4, 2]
    assert_near(multiple.trials.loc[4, "p_value"], [0.4649, 0.5295], 5e-5)
    lenient = mm.step(variables["widest"], criterion="score", alpha=0.5, hierarchy="multiple")
    assert_near(lenient.table["p_value"][4:], [0.4649, 0.3939], 5e-5)
    entered = "plstatus", "group", "fab", "group:plstatus", "fab:plstatus"
    assert single.table["step"].tolist()[1:] == [f"+ {term}" for term in entered]
    # Their Figure 6.4, as R's survival gives it.
    outlook = variables["outlook"].at([0, 30, 60, 90, 120]).xs("failed", level="state")
    want = [0.1888, 0.2675, 0.5029, 0.6971, 0.981, 0.162, 0.1609, 0.1551, 0.1451, 0.1293]
    assert_near(outlook["probability"], want, 1e-4)
    return (variables["gray"].pvalue < 0.01).tolist() == [False, True]


def cai_and_schaubel(variables):
    """Within four Monte Carlo errors. The table's two errors are under each other's headings."""
    table, n = variables["table"], variables["TRIALS"]
    want = printed("cai_1").set_index(table.index.names).loc[table.index]
    assert_near(table["mean_se"] / want["printed_esd"], 1, 4 * 0.2 / n**0.5)
    assert_near(table["sd"] / want["printed_ase"], 1, 4 / (2 * n) ** 0.5)
    assert_near(table["coverage"], want["ecp"], 4 * (0.09 * 0.91 / n) ** 0.5)
    assert_near((table["bias"] - want["bias"]) / table["sd"], 0, 4 / n**0.5)
    return abs((table["mean_se"] / want["printed_esd"]).mean() - 1) < 0.01


def xu_and_donohue(variables):
    """Biases within three Monte Carlo errors of the difference; MSEs within 1.6 at 250 trials."""
    table, n = variables["table"], variables["TRIALS"]
    want = printed("xu_10").set_index(table.index.names).loc[table.index]
    errors = np.sqrt(want["mse"] * (1 / n + 1 / 250))
    assert_near((table["bias"] - want["bias"]) / errors, 0, 3)
    limit = np.log(1.6) * np.sqrt((250 / n + 1) / 2)
    return (np.abs(np.log(table["mse"] / want["mse"])) < limit).all()


def yuan(variables):
    fit = variables["published"]
    assert_near(fit.params / [0.00218463, 0.0172742], 1, 1e-5)
    assert_near(
        fit.conf_int().to_numpy() / [[0.0015238, 0.0028455], [-0.015744, 0.050293]], 1, 1e-4
    )
    assert fit.glance().iloc[0, 1:5].astype(float).round(4).tolist() == [
        0.0129,
        0.0342,
        0.9854,
        0.984,
    ]
    lung = mm.datasets.load("lung66")
    scores = lung.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    formula = "Surv(s_int, status) ~ pt + pn + stage + df_int + grade"
    cox = mm.coxph(formula, scores, ties="breslow")
    assert_near(cox.params, [0.641624, 0.033115, -0.078622, -0.149371, 0.349309], 1e-6)
    return np.ptp([law.aic for law in variables["laws"].values()]) < 2


def chaganty_and_mav(variables):
    """The printed efficiency of alpha is of finite samples, and ours is of one large one."""
    for number, method in ((3, "gaussian"), (4, "qls")):
        for sample, table in printed(f"chaganty_12_{number}").groupby("sample"):
            fit = variables["printed"][method, sample == "with_207"]
            order = fit.params.index[[0, 1, 2, 5, 3, 4]]
            assert_near([*fit.params[order], fit.alpha], table["estimate"], 1e-4)
            assert_near([*fit.bse[order], fit.alpha_se_conditional], table["se"], 1e-4)
    for number, corstr in ((5, "exchangeable"), (6, "ar1")):
        table = printed(f"chaganty_12_{number}").set_index("alpha")
        efficiency, ratios = variables["efficiency"][corstr], variables["ratios"].loc[corstr]
        assert_near(efficiency, table["are_alpha"][efficiency.index], 0.03)
        for name in ("intercept", "visit4"):
            gaps = ratios[name] - table[f"are_{name}"][ratios.index]
            assert (abs(gaps) < 3 * ratios[f"{name}_mc_se"]).all()
    return round(variables["qls"].alpha_se, 3) == 0.059


def dziak_and_huo(variables):
    """Of Dziak and Li's table, only the full model's row and the orderings can be reproduced."""
    errors = variables["table"]["error"].unstack()
    want = printed("dziak_1").query("criterion == 'Full'").set_index("working_corr")
    assert_near(errors.loc["Full"] / want["model_error_x10"], 1, 0.15)
    assert (errors.diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    trials = variables["records"].pivot_table("error", ["corstr", "trial"], "method")
    gains = trials[["QIC", "SCAD"]].sub(trials["Full"], axis=0).groupby("corstr").mean()
    assert (gains < 0).all(axis=None)
    # Their QIC row is out of reach. These shares are from an independent run of their design.
    assert_near(variables["table"].loc["QIC", "true_model"], [0.24, 0.30, 0.35], 0.1)

    path, agreement = variables["path"], variables["agreement"]
    actions = [f"+ x{j}" for j in range(1, 9)] + ["+ x9 + x10 + x11 + x12", ""]
    assert path.table["action"].tolist() == actions
    knots = [0.95, 0.6052, 0.3844, 0.259, 0.184, 0.1359, 0.1033, 0.0801, 0.0501, 0]
    assert_near(path.table["lambda"] * 14**0.5, knots, 5e-5)
    assert_near(path.path.iloc[1, 0], 0.344828, 5e-7)
    assert_near(path.path.iloc[-1], [0] * 8 + [0.5] * 4, 1e-12)
    assert_near(agreement["cost_to"].iloc[-1], 0.0325, 1e-12)
    return agreement["on_path"].tolist() == [True, True, False]
