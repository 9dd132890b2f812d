"""medmodels."""

import numpy as np

import medmodels as mm

COX, MOVES = "Surv(time, status) ~ x1 + x2 + x3", "Surv(start, stop, state) ~ x1 + treated"
KM, CAUSES = "Surv(time, status) ~ arm", "Surv(time, cause) ~ arm"
BETWEEN = "Surv(low, high, type='interval2') ~ x1 + x2 + x3"


def shown(fit):
    str(fit.summary())
    return fit


def read_off(curves):
    return curves.at([365, 730]), curves.quantile(), curves.rmst(1000)


def moves(d):
    return mm.multistate(MOVES, d, id="id", ties="breslow")


def merged(d):
    changes = {"event": {"ill": (d, "stop", "status")}, "tdc": {"since": (d, "start", "x1")}}
    return mm.tmerge(d[2::3], id="id", tstop="stop", **changes)


CALLS = {
    "km": (lambda d: shown(mm.survfit(KM, d)), lambda f: f.table["survival"].iloc[5]),
    "km_weighted": (
        lambda d: shown(mm.survfit(KM, d, weights="weight")),
        lambda f: f.table["se"].iloc[15],
    ),
    "km_at": (lambda d: read_off(mm.survfit(KM, d)), lambda f: f[0].iloc[0, 0]),
    "aj": (lambda d: shown(mm.survfit(CAUSES, d, censored=0)), lambda f: f.table["se"].iloc[15]),
    "log_rank": (lambda d: shown(mm.survdiff(f"{KM} + strata(treated)", d)), lambda f: f.statistic),
    "gray": (lambda d: shown(mm.survdiff(CAUSES, d, censored=0)), lambda f: f.statistic["1"]),
    "schoenfeld": (lambda d: mm.coxph(COX, d).residuals("schoenfeld"), lambda f: f.max(axis=None)),
    "dfbeta": (lambda d: mm.coxph(COX, d).residuals("dfbeta"), lambda f: f.max(axis=None)),
    "zph": (lambda d: mm.coxph(COX, d).zph().table, lambda f: f.iloc[-1, 0]),
    "cox_curves": (lambda d: mm.coxph(COX, d).survfit(d[:5]).table, lambda f: f["lower"].iloc[20]),
    "tt": (
        lambda d: shown(mm.coxph(f"{COX} + treated + tt(treated, log(t))", d)),
        lambda f: f.params.iloc[-1],
    ),
    "tt_continuous": (
        lambda d: shown(mm.coxph(f"{COX} + tt(x1, log(t))", d)),
        lambda f: f.params.iloc[-1],
    ),
    "firth": (lambda d: shown(mm.coxph(COX, d, firth=True)), lambda f: f.llf),
    "clogit": (lambda d: shown(mm.clogit("case ~ x1 + x2 + x3 + strata(set)", d)), lambda f: f.llf),
    "weibull": (lambda d: shown(mm.survreg(COX, d)), lambda f: f.scale),
    "lognormal": (lambda d: shown(mm.survreg(BETWEEN, d, dist="lognormal")), lambda f: f.scale),
    "quantiles": (
        lambda d: mm.survreg(COX, d).predict(d, "quantile", p=0.25, interval="confidence"),
        lambda f: f["se"][0],
    ),
    "rates": (
        lambda d: shown(mm.rates("Surv(start, stop, status) ~ x1 + treated", d, id="id")),
        lambda f: f.bse["x1"],
    ),
    "finegray": (
        lambda d: shown(mm.finegray("Surv(time, cause) ~ x1 + x2 + x3", d, ties="breslow")),
        lambda f: f.params["x1"],
    ),
    "crr": (
        lambda d: shown(mm.finegray("Surv(time, cause) ~ x1 + x2 + x3", d, method="fine-gray")),
        lambda f: f.params["x1"],
    ),
    "multistate": (lambda d: shown(moves(d)), lambda f: f.llf),
    "transitions": (
        lambda d: moves(d).transition_probabilities(d[:1]).at(100),
        lambda f: f["probability"].max(),
    ),
    "split": (lambda d: mm.surv_split(COX, d, np.arange(1, 11) * 180), len),
    "tmerge": (merged, len),
}
