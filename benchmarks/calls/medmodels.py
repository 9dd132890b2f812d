"""medmodels. Each function prepares, and returns the call to time, which returns a number to check."""

import numpy as np

import medmodels as mm

COX, MOVES = "Surv(time, status) ~ x1 + x2 + x3", "Surv(start, stop, state) ~ x1 + treated"


def _printed(fit):
    str(fit.summary())
    return fit


def km(d):
    return lambda: _printed(mm.survfit("Surv(time, status) ~ arm", d))._estimates.values[5, 0]


km_million = km


def km_weighted(d):
    formula = "Surv(time, status) ~ arm"
    return lambda: _printed(mm.survfit(formula, d, weights="weight"))._estimates.se[15, 0]


def km_at(d):
    def call():
        curves = mm.survfit("Surv(time, status) ~ arm", d)
        curves.quantile(), curves.rmst(1000)
        return curves.at([365, 730])["survival"].iloc[0]

    return call


def aj(d):
    formula = "Surv(time, cause) ~ arm"
    return lambda: _printed(mm.survfit(formula, d, censored=0))._estimates.se[15, 0]


def log_rank(d):
    return lambda: _printed(mm.survdiff("Surv(time, status) ~ arm + strata(treated)", d)).statistic


def gray(d):
    return lambda: (
        _printed(mm.survdiff("Surv(time, cause) ~ arm", d, censored=0))._tests["1"].statistic
    )


def schoenfeld(d):
    fit = mm.coxph(COX, d)
    return lambda: fit.residuals("schoenfeld").to_numpy().max()


def dfbeta(d):
    fit = mm.coxph(COX, d)
    return lambda: fit.residuals("dfbeta").to_numpy().max()


def zph(d):
    fit = mm.coxph(COX, d)
    return lambda: fit.zph().table.to_numpy()[-1, 0]


def cox_curves(d):
    fit, new = mm.coxph(COX, d), d[:5]
    return lambda: fit.survfit(new).table["lower"].iloc[20]


def tt(d):
    return lambda: _printed(mm.coxph(f"{COX} + treated + tt(treated, log(t))", d)).params.iloc[-1]


def tt_continuous(d):
    return lambda: _printed(mm.coxph(f"{COX} + tt(x1, log(t))", d)).params.iloc[-1]


def firth(d):
    return lambda: _printed(mm.coxph(COX, d, firth=True)).params.iloc[0]


def clogit(d):
    return lambda: _printed(mm.clogit("case ~ x1 + x2 + x3 + strata(set)", d)).params.iloc[0]


def weibull(d):
    return lambda: _printed(mm.survreg(COX, d)).scale


def lognormal(d):
    formula = "Surv(low, high, type='interval2') ~ x1 + x2 + x3"
    return lambda: _printed(mm.survreg(formula, d, dist="lognormal")).scale


def quantiles(d):
    fit = mm.survreg(COX, d)
    return lambda: fit.predict(d, "quantile", p=0.25, interval="confidence").to_numpy()[0, 1]


def rates(d):
    return lambda: _printed(
        mm.rates("Surv(start, stop, status) ~ x1 + treated", d, id="id")
    ).bse.iloc[0]


def finegray(d):
    formula = "Surv(time, cause) ~ x1 + x2 + x3"
    return lambda: _printed(mm.finegray(formula, d, ties="breslow")).params.iloc[0]


def multistate(d):
    return lambda: _printed(mm.multistate(MOVES, d, id="id", ties="breslow")).llf


def transitions(d):
    fit, new = mm.multistate(MOVES, d, id="id", ties="breslow"), d[:1]
    return lambda: np.max(fit.transition_probabilities(new).at(100)["probability"].to_numpy())


def split(d):
    return lambda: len(mm.surv_split(COX, d, np.arange(1, 11) * 180))


def tmerge(d):
    patients = d.groupby("id", as_index=False).agg(end=("stop", "max"))
    changes = {"event": {"ill": (d, "stop", "status")}, "tdc": {"since": (d, "start", "x1")}}
    return lambda: len(mm.tmerge(patients, id="id", tstop="end", **changes))
