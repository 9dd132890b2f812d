"""`ods` and `twophase` beside stored answers of other programs."""

import numpy as np
import pytest
from checks import assert_close, cases, unbundled

import medmodels as mm

CUTS = [0.162, 2.59]
WILMS = "rel ~ factor(histol) + factor(stage)"


@pytest.mark.parametrize("case", cases("sampling"))
def test_stored_case(case):
    data, want, options = mm.datasets.load(case["data"]), case["want"], case["options"]
    validated = mm.model_matrix(f"~ 0 + as.numeric({case['validated']})", data).iloc[:, 0] == 1
    data[options["phase2"]] = data[options["phase2"]].where(validated)
    fit = mm.twophase(case["formula"], data, **options)
    if "curve" in want:
        # mgcv chooses by the Laplace approximation, which moves the working weights too.
        rtol = 1e-6 if "lambda" in case["formula"] else 0.03
        if "lambda" not in case["formula"]:  # and its band takes the choice as known
            chosen = f"pspline(age, lambda = {fit.smoothing['lambda'].item()})"
            fit = mm.twophase(case["formula"].replace("pspline(age)", chosen), data, **options)
        assert_close(fit.curve(at=want["at"])[["fit", "se"]], want["curve"], rtol)
        assert_close(fit.smoothing["df"], want["df"], rtol)
        assert_close([fit.params.iloc[1], fit.bse.iloc[1]], want["histol"], rtol)
        return
    # survey and ordinal take the expected information, or clip Cauchy's tails; ours is observed.
    is_expected = "method" in options and options["link"] in ("probit", "cloglog")
    rtol = 1e-4 if options["link"] == "cauchit" else 1e-6
    assert_close(fit.params, want["params"], rtol)
    assert_close(fit.bse, want["bse"], 0.02 if is_expected else rtol)
    if "thresholds" in want:
        assert_close(fit.thresholds, want["thresholds"], rtol)
        assert_close(fit.update(options={"method": "ml"}).llf, want["llf"], rtol)


@pytest.mark.parametrize(
    ("method", "params", "bse"),
    [  # by direct maximisation; for "ml" and "weighted" the estimates are osDesign's too
        (
            "estimated",
            [-2.78033, 1.68069, 0.80075, 0.91632, 1.32894],
            [0.10347, 0.129, 0.13515, 0.13491, 0.15287],
        ),
        (
            "ml",
            [-2.77927, 1.74156, 0.80138, 0.90408, 1.3141],
            [0.10259, 0.12218, 0.13369, 0.13392, 0.15234],
        ),
        ("weighted", [-2.777918, 1.638941, 0.794529, 0.920936, 1.338096], None),
    ],
)
def test_wilms_tumour(method, params, bse):
    wilms = mm.datasets.load("nwtco")
    chosen = (wilms["rel"] == 1) | (wilms["instit"] == 2) | wilms["in.subcohort"]
    wilms["histol"] = wilms["histol"].where(chosen)
    options = {"phase2": "histol", "auxiliary": "instit", "family": "binomial", "method": method}
    fit = mm.twophase(WILMS, wilms, **options)
    assert (fit.nobs, fit.n_validated) == (4028, 1358)
    np.testing.assert_allclose(fit.params, params, atol=6e-6)
    if bse:
        np.testing.assert_allclose(fit.bse, bse, atol=6e-6)


def test_the_ods_package_example():
    cohort = unbundled("ods_simulated_cohort", "the ODS package's data")
    fit = mm.ods("y ~ x + z1 + z2 + z3", cohort, srs="sample == 'srs'", cutpoints=CUTS)
    found = [fit.params, fit.bse, np.sqrt(np.diag(fit.cov_naive))]
    want = [
        [0.726143, 0.577149, -0.415646, 1.052765, 0.693336],  # ODS::odsmle
        [0.117137, 0.044935, 0.086225, 0.122965, 0.114833],
        [0.112561, 0.043465, 0.083617, 0.116891, 0.108230],
    ]
    np.testing.assert_allclose(found, want, atol=1e-6)
    tails = fit.intervals["probability"].iloc[[0, 2]]
    np.testing.assert_allclose([fit.scale, *tails], [0.899193, 0.16634, 0.154337], atol=1e-6)

    fit = mm.twophase("y ~ x", cohort, phase2="x", cutpoints=CUTS)
    np.testing.assert_allclose([*fit.params, fit.scale], [1.267003, 0.572487, 1.134783], atol=1e-6)
    np.testing.assert_allclose(fit.bse, [0.03477, 0.04199], atol=6e-6)
