"""Simulated studies. Each function takes a random generator and a size, and returns a frame."""

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

FOLLOW_UP = 3650.0
"""The length of a survival study in days, over which censoring is uniform."""

CUTPOINTS = (-1.2, 1.2)
"""The outcomes beyond which an outcome-dependent design draws its supplements."""


def covariate_names(count: int) -> tuple[str, ...]:
    """The names of the numeric covariates: x1, x2 and so on."""
    return tuple(f"x{j}" for j in range(1, count + 1))


def survival(rng: Generator, rows: int, covariates: int, step: float | None = 1) -> pd.DataFrame:
    """Right-censored times, rounded up to a multiple of `step` days unless that is None."""
    frame, predictor = _covariates(rng, rows, covariates)
    return frame.assign(**_follow_up(rng, predictor, step))


def registry(rng: Generator, rows: int) -> pd.DataFrame:
    """Survival with text factors, a curved effect of age, and missing values in 7% of rows."""
    frame, predictor = _covariates(rng, rows, 2)
    frame["arm"], arm_effect = _factor(rng, rows, "arm", 3)
    frame["region"], region_effect = _factor(rng, rows, "region", 8)
    frame["age"] = rng.uniform(30, 90, rows)
    age_effect = np.logaddexp(0, (frame["age"].to_numpy() - 60) / 5) / 6 - 0.3
    frame = frame.assign(**_follow_up(rng, predictor + arm_effect + region_effect + age_effect, 1))
    for name, share in (("x1", 0.05), ("region", 0.02)):
        frame[name] = frame[name].mask(rng.random(rows) < share)
    return frame


def case_cohort(rng: Generator, size: int, cases: int, drawn: int, covariates: int) -> pd.DataFrame:
    """The cases and a random subcohort, from a cohort followed until it has about `cases`."""
    frame, predictor = _covariates(rng, size, covariates)
    event, censoring = rng.exponential(np.exp(-predictor)), rng.uniform(0, FOLLOW_UP, size)
    event /= np.quantile(event / censoring, cases / size)
    frame = frame.assign(
        id=np.arange(size),
        time=np.ceil(np.minimum(event, censoring)),
        status=(event <= censoring).astype(int),
        subcohort=(rng.permutation(size) < drawn).astype(int),
    )
    return frame.query("status == 1 or subcohort == 1").reset_index(drop=True)


def outcome_dependent(
    rng: Generator, size: int, n_srs: int, n_tail: int, terms: tuple[str, ...], family: str
) -> pd.DataFrame:
    """A cohort with a skewed exposure `x`, known for a random sample and some at each extreme."""
    age, sex = rng.normal(size=size), rng.integers(2, size=size)
    frame = pd.DataFrame({"x": np.exp(0.3 * age + 0.3 * sex + rng.normal(0, 0.4, size))})
    frame = frame.assign(age=age, sex=sex, srs=(rng.permutation(size) < n_srs).astype(int))
    eta = sum(0.5 * (frame[term] - frame[term].mean()) for term in terms)
    if family == "gaussian":
        frame["y"] = eta + rng.normal(size=size)
        intervals = np.searchsorted(CUTPOINTS, frame["y"])
    else:
        frame["y"] = intervals = np.searchsorted([-2, 0, 2], eta + rng.logistic(size=size))
    chosen = frame["srs"].to_numpy() == 1
    for end in (0, intervals.max()):
        chosen[rng.choice(np.flatnonzero((intervals == end) & ~chosen), n_tail, False)] = True
    return frame.assign(x=frame["x"].where(chosen))


def yearly_deaths(rng: Generator, sites: int, years: int) -> pd.DataFrame:
    """Deaths at each site, about a trend whose slope and curvature wander."""
    noise, slope, curvature = rng.normal(size=(3, sites, years))
    slopes = (30 * slope + 2 * (15 * curvature).cumsum(axis=1)).cumsum(axis=1)
    y = 60_000 + (1_000 + slopes).cumsum(axis=1) + 350 * noise
    site, year = np.divmod(np.arange(y.size), years)
    return pd.DataFrame({"site": site, "year": 1969 + year, "y": y.ravel()})


def start_stop(rng: Generator, rows: int, covariates: int) -> pd.DataFrame:
    """Up to eight intervals a subject, each with new covariates, until an event; ten strata."""
    subjects, visits = rows // 2, 8
    frame, predictor = _covariates(rng, subjects * visits, covariates)
    subject = np.repeat(np.arange(subjects), visits)
    centre = rng.integers(10, size=subjects)[subject]
    frailty = rng.normal(0, 0.3, subjects)[subject]
    planned = rng.integers(120, 240, (subjects, visits))
    mean_wait = 1300 * np.exp(-predictor - frailty - (centre - 4.5) / 15)
    wait = np.ceil(rng.exponential(mean_wait)).reshape(planned.shape)
    event = wait <= planned
    start = planned.cumsum(axis=1) - planned
    frame = frame.assign(
        id=subject,
        centre=centre,
        start=start.ravel().astype(float),
        stop=(start + np.minimum(wait, planned)).ravel(),
        status=event.ravel().astype(int),
    )
    at_risk = (event.cumsum(axis=1) - event).ravel() == 0
    return frame[at_risk].head(rows).reset_index(drop=True)


def panel(
    rng: Generator,
    subjects: int,
    visits: int,
    covariates: int,
    family: str,
    serial: bool = False,
) -> pd.DataFrame:
    """Complete visits in order. Correlation falls with the lag if `serial`, else is constant."""
    frame, predictor = _covariates(rng, subjects * visits, covariates)
    if serial:
        rho, shocks = 0.7, rng.normal(size=(subjects, visits))
        shocks[:, 1:] *= np.sqrt(1 - rho**2)
        latent = lfilter([1], [1, -rho], shocks).ravel()
    else:
        latent = rng.normal(size=subjects).repeat(visits)
    spread = 0.6 if family == "poisson" else 1.0
    return frame.assign(
        id=np.repeat(np.arange(subjects), visits),
        visit=np.tile(np.arange(1, visits + 1), subjects),
        y=_response(rng, predictor + spread * latent, family),
    )


def untidy_panel(rng: Generator, subjects: int, visits: int, covariates: int) -> pd.DataFrame:
    """A Gaussian panel with text ids, a text factor, 20% of visits missed and shuffled rows."""
    frame = panel(rng, subjects, visits, covariates, "gaussian")
    arm, effect = _factor(rng, subjects, "arm", 4)
    frame["arm"] = arm.repeat(visits)
    frame["y"] += effect.repeat(visits)
    frame["id"] = [f"P{number:06d}" for number in frame["id"]]
    return frame.sample(frac=0.8, random_state=rng, ignore_index=True)


def growth(rng: Generator, subjects: int, visits: int, family: str) -> pd.DataFrame:
    """Complete visits, with a random intercept and a correlated random slope on time."""
    frame, predictor = _covariates(rng, subjects * visits, 3)
    subject = np.repeat(np.arange(subjects), visits)
    time = np.tile(np.arange(visits) / 4, subjects)
    spread = 0.6 if family == "poisson" else 1.0
    level, slope = spread * rng.normal(size=(2, subjects))[:, subject]
    predictor += level + (0.2 + 0.2 * level + 0.6 * slope) * time
    return frame.assign(id=subject, time=time, y=_response(rng, predictor, family))


def crossed(rng: Generator, rows: int, subjects: int, raters: int, family: str) -> pd.DataFrame:
    """Subjects and raters paired at random, each with a random intercept."""
    frame, predictor = _covariates(rng, rows, 3)
    for name, count, spread in (("id", subjects, 0.8), ("rater", raters, 0.5)):
        frame[name] = codes = rng.integers(count, size=rows)
        predictor += rng.normal(0, spread, count)[codes]
    return frame.assign(y=_response(rng, predictor, family))


def nested(rng: Generator, rows: int, subjects: int, centres: int) -> pd.DataFrame:
    """Gaussian rows in no order, of subjects within centres, both named by text."""
    frame, predictor = _covariates(rng, rows, 3)
    subject = rng.integers(subjects, size=rows)
    centre, effect = _factor(rng, subjects, "centre", centres)
    predictor += (effect + rng.normal(0, 0.8, subjects))[subject]
    ids = [f"P{number:06d}" for number in subject]
    return frame.assign(centre=centre[subject], id=ids, y=_response(rng, predictor, "gaussian"))


def regression(rng: Generator, rows: int, covariates: int, family: str) -> pd.DataFrame:
    """Independent rows from a generalised linear model."""
    frame, predictor = _covariates(rng, rows, covariates)
    return frame.assign(y=_response(rng, predictor, family))


def rates(rng: Generator, rows: int, covariates: int, sites: int) -> pd.DataFrame:
    """Counts over varying person-years, at sites named by text."""
    frame, predictor = _covariates(rng, rows, covariates)
    site, effect = _factor(rng, rows, "site", sites)
    years = rng.uniform(0.1, 2, rows)
    counts = _response(rng, predictor + effect + np.log(years), "poisson")
    return frame.assign(site=site, years=years, y=counts)


def _covariates(rng: Generator, rows: int, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Normal covariates with correlation 0.2, and a linear predictor with an SD near 0.6."""
    x = np.sqrt(0.8) * rng.normal(size=(rows, count)) + np.sqrt(0.2) * rng.normal(size=(rows, 1))
    effects = np.linspace(-1, 1, count)
    effects *= 0.65 / np.linalg.norm(effects)
    return pd.DataFrame(x, columns=list(covariate_names(count))), x @ effects


def _factor(rng: Generator, rows: int, stem: str, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Text labels, and their effect on the linear predictor."""
    codes = rng.integers(count, size=rows)
    labels = np.array([f"{stem}{level:02d}" for level in range(count)], dtype=object)
    return labels[codes], rng.normal(0, 0.25, count)[codes]


def _follow_up(rng: Generator, predictor: np.ndarray, step: float | None) -> dict[str, np.ndarray]:
    """Exponential event times, about 35% of them censored."""
    event = rng.exponential(0.36 * FOLLOW_UP * np.exp(-predictor))
    censoring = rng.uniform(0, FOLLOW_UP, len(predictor))
    time = np.minimum(event, censoring)
    if step is not None:
        time = step * np.ceil(time / step)
    return {"time": time, "status": (event <= censoring).astype(int)}


def _response(rng: Generator, predictor: np.ndarray, family: str) -> np.ndarray:
    match family:
        case "gaussian":
            return rng.normal(predictor)
        case "binomial":
            return rng.binomial(1, expit(predictor - 0.7))
        case "poisson":
            return rng.poisson(np.exp(predictor + 0.5))
        case "negative_binomial":
            return rng.poisson(np.exp(predictor + 0.5) * rng.gamma(2, 0.5, len(predictor)))
    raise ValueError(f"unknown family {family!r}")
