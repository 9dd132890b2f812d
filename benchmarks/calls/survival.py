"""The Rust package `survival` from PyPI, through its R-style interface."""

import numpy as np
import pandas as pd
from survival import r

COX, MOVES = "Surv(time, status) ~ x1 + x2 + x3", "Surv(start, stop, state) ~ x1 + treated"


def _printed(fit, render=r.print_summary_coxph):
    str(render(r.model_summary(fit)))
    return fit


def _curves(*args, render=r.print_survfit, **options):
    str(render(curves := r.survfit(*args, **options)))
    return curves


def _with_states(d):
    return d.assign(state=pd.Categorical(d["state"], ["censored", "dead", "mild", "severe"]))


def km(d):
    return lambda: _curves("Surv(time, status) ~ arm", d).surv[5]


km_million = km


def km_weighted(d):
    return lambda: _curves("Surv(time, status) ~ arm", d, weights="weight", robust=True).std_err[15]


def km_at(d):
    def call():
        curves = r.survfit("Surv(time, status) ~ arm", d)
        r.quantile(curves)
        return r.summary_survfit(curves, [365, 730], rmean=1000).surv[0]

    return call


def aj(d):
    d = d.assign(cause=d["cause"].astype("category"))
    return lambda: _curves("Surv(time, cause) ~ arm", d, render=r.print_survfitms).std_err[15][0]


def log_rank(d):
    def call():
        str(r.print_survdiff(test := r.survdiff("Surv(time, status) ~ arm + strata(treated)", d)))
        return test.chisq

    return call


def schoenfeld(d):
    fit = r.coxph(COX, d)
    return lambda: np.max(r.residuals(fit, type="schoenfeld").values)


def dfbeta(d):
    fit = r.coxph(COX, d)
    return lambda: np.max(r.residuals(fit, type="dfbeta"))


def zph(d):
    fit = r.coxph(COX, d)
    return lambda: r.cox_zph(fit).table[-1]["chisq"]


def cox_curves(d):
    fit, new = r.coxph(COX, d), d[:5]
    return lambda: r.survfit(fit, newdata=new).lower[20][0]


def _timed(d, terms):
    def tt(x, t, *rest):
        return np.asarray(x) * np.log(t)

    return lambda: r.coef(_printed(r.coxph(f"{COX} + {terms}", d, tt=tt)))[-1]


def tt(d):
    return _timed(d, "treated + tt(treated)")


def tt_continuous(d):
    return _timed(d, "tt(x1)")


def clogit(d):
    return lambda: r.coef(_printed(r.clogit("case ~ x1 + x2 + x3 + strata(set)", d)))[0]


def weibull(d):
    return lambda: np.ravel(_printed(r.survreg(COX, d), r.print_summary_survreg).scale)[0]


def lognormal(d):
    formula, render = "Surv(low, high, type='interval2') ~ x1 + x2 + x3", r.print_summary_survreg
    return lambda: np.ravel(_printed(r.survreg(formula, d, dist="lognormal"), render).scale)[0]


def quantiles(d):
    fit = r.survreg(COX, d)
    return lambda: np.ravel(r.predict(fit, d, type="quantile", p=0.25, se_fit=True).se_fit[0])[0]


def rates(d):
    formula = "Surv(start, stop, status) ~ x1 + treated"
    return lambda: r.vcov(_printed(r.coxph(formula, d, id="id", ties="breslow")))[0][0] ** 0.5


def finegray(d):
    d = d.assign(cause=d["cause"].astype("category"))

    def call():
        rows = r.finegray("Surv(time, cause) ~ x1 + x2 + x3 + id", d)
        formula = "Surv(fgstart, fgstop, fgstatus) ~ x1 + x2 + x3 + cluster(id)"
        return r.coef(_printed(r.coxph(formula, rows, weights="fgwt", ties="breslow")))[0]

    return call


def multistate(d):
    d = _with_states(d)
    return lambda: _printed(r.coxph(MOVES, d, id="id", ties="breslow", robust=False)).loglik[1]


def transitions(d):
    fit, new = r.coxph(MOVES, _with_states(d), id="id", ties="breslow"), d[:1]
    return lambda: np.max(r.summary_survfit(r.survfit(fit, newdata=new, stype=1), [100]).pstate)


def split(d):
    return lambda: len(r.survSplit(COX, d, cut=np.arange(1, 11) * 180)["time"])


def tmerge(d):
    patients = d.groupby("id", as_index=False).agg(end=("stop", "max"))

    def call():
        rows = r.tmerge(patients, patients, "id", tstop="end")
        changes = {"ill": r.event("stop", "status"), "since": r.tdc("start", "x1")}
        return len(r.tmerge(rows, d, "id", **changes)["tstop"])

    return call
