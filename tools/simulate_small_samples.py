"""Print the size of each small-sample test of a null treatment effect, as a Markdown table."""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import medmodels as mm

SIZES = (10, 14, 20)
GEE = ("robust", "mancl-derouen", "kauermann-carroll", "fay-graubard")
MIXED = ("asymptotic", "satterthwaite", "kenward-roger")


def visits(rng, n):
    """Two arms at four visits, with random lines. Each later visit is missed by a seventh."""
    subject, visit = np.divmod(np.arange(4 * n), 4)
    level, slope = rng.normal(0, [1, 0.5], (n, 2))[subject].T
    y = level + slope * visit + rng.normal(size=4 * n)
    rows = pd.DataFrame({"id": subject, "visit": visit, "arm": subject % 2, "y": y})
    return rows[(visit == 0) | (rng.random(4 * n) > 1 / 7)]


def clusters(rng, n):
    """Two arms of clinics with 10 to 50 patients each, and a random intercept."""
    clinic = np.repeat(np.arange(n), rng.integers(10, 51, n))
    x = rng.normal(size=len(clinic))
    eta = rng.normal(0, 0.4, n)[clinic] + x / 2
    y, ill = eta + rng.normal(size=len(x)), eta + rng.logistic(size=len(x)) > 0.5
    return pd.DataFrame({"id": clinic, "arm": clinic % 2, "x": x, "y": y, "ill": ill})


def slopes(data, method):
    fit = mm.lmer("y ~ arm * visit + (visit | id)", data, ddf=method)
    return fit, fit.pvalues["arm:visit"]


def profiles(data, method):
    fit = mm.mmrm("y ~ arm * factor(visit) + us(visit | id)", data, ddf=method)
    return fit, fit.wald_test("arm:factor(visit)").pvalue


def last_visit(data, method):
    fit = mm.mmrm("y ~ arm * factor(visit) + us(visit | id)", data, ddf=method)
    return fit, fit.t_test("arm + arm:factor(visit)[T.3]").pvalue[0]


def marginal(response, family, data, method):
    options = {"family": family, "corstr": "exchangeable", "cov_type": method}
    fit = mm.gee(f"{response} ~ arm + x | id", data, **options)
    return fit, fit.pvalues["arm"]


DESIGNS = {
    "`lmer`, slopes": (visits, slopes, MIXED),
    "`mmrm`, last visit": (visits, last_visit, (*MIXED, "kenward-roger-full")),
    "`mmrm`, arm by visit (3 df)": (visits, profiles, (*MIXED, "kenward-roger-full")),
    "`gee`, Gaussian": (clusters, partial(marginal, "y", "gaussian"), GEE),
    "`gee`, binary": (clusters, partial(marginal, "ill", "binomial"), GEE),
}


def p_value(test, method, data):
    fit, p = test(data, method)
    return pd.DataFrame({"p_value": [p]}) if fit.converged else fit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    replicates = parser.parse_args().replicates
    print("| Test | Method |", " | ".join(map(str, SIZES)), "|\n" + "| --- " * 5 + "|")
    for title, (draw, test, methods) in DESIGNS.items():
        cells = {method: [] for method in methods}
        for n in SIZES:
            analyses = {method: partial(p_value, test, method) for method in methods}
            table = mm.simulation(partial(draw, n=n), analyses, replicates, seed=n).table
            for (method, _), row in table.iterrows():
                failed = 1 - row["n"] / replicates
                cells[method].append(
                    f"{row['power']:.1%}" + f" ({failed:.1%})" * bool(failed >= 5e-4)
                )
        for method, sizes in cells.items():
            print(f"| {title} | {method} |", " | ".join(sizes), "|", flush=True)


if __name__ == "__main__":
    main()
