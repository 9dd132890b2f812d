"""Models for medical data: R-style formulas in, statsmodels-like results out.

Examples
--------
>>> import medmodels as mm
>>> fit = mm.coxph("Surv(time, status) ~ sex", mm.datasets.load("lung"))
>>> round(float(fit.params["sex"]), 5)
-0.53102
"""

from importlib import import_module
from typing import TYPE_CHECKING

from medmodels.errors import (
    AliasWarning,
    ConvergenceWarning,
    DataError,
    ExtrapolationWarning,
    FormulaError,
    ModelWarning,
    SeparationWarning,
)

if TYPE_CHECKING:
    from medmodels import datasets
    from medmodels.formula import model_matrix
    from medmodels.inference import (
        Comparison,
        MarginalMeans,
        PooledResults,
        anova,
        compare,
        drop1,
        emmeans,
        pool,
    )
    from medmodels.marginal import (
        GEEResults,
        GLMResults,
        LMResults,
        ProbitResults,
        correlated_binary,
        correlated_poisson,
        correlation_range,
        gee,
        glm,
        lm,
        mvprobit,
        qic,
    )
    from medmodels.mixed import GLMMResults, LMMResults, MMRMResults, glmer, lmer, mmrm
    from medmodels.numerics.families import negative_binomial, quasi
    from medmodels.results import Results
    from medmodels.results.sampled import SampledResults
    from medmodels.sampling import (
        ODSResults,
        SampleResults,
        TwoPhaseResults,
        ods,
        ods_plan,
        ods_sample,
        twophase,
    )
    from medmodels.statespace import (
        Backtest,
        CarcinogenesisPosterior,
        CarcinogenesisResults,
        EpidemicChain,
        EpidemicResults,
        IncubationPrior,
        LocalTrendResults,
        Pathway,
        PathwayMixture,
        StageResults,
        aids_epidemic,
        carcinogenesis,
        local_trend,
    )
    from medmodels.survival import (
        CaseCohortResults,
        ClogitResults,
        CoxResults,
        Curves,
        FineGrayResults,
        MultistateResults,
        PartialResults,
        ProportionalityTest,
        RatesResults,
        SaturatingResults,
        SurvivalTest,
        SurvregResults,
        cch,
        clogit,
        coxph,
        episodes,
        finegray,
        multistate,
        rates,
        saturating_curve,
        surv_split,
        survdiff,
        survfit,
        survreg,
        tmerge,
    )

__version__ = "0.1.0"

__all__ = [
    "AliasWarning",
    "Backtest",
    "CarcinogenesisPosterior",
    "CarcinogenesisResults",
    "CaseCohortResults",
    "ClogitResults",
    "Comparison",
    "ConvergenceWarning",
    "CoxResults",
    "Curves",
    "DataError",
    "EpidemicChain",
    "EpidemicResults",
    "ExtrapolationWarning",
    "FineGrayResults",
    "FormulaError",
    "GEEResults",
    "GLMMResults",
    "GLMResults",
    "IncubationPrior",
    "LMMResults",
    "LMResults",
    "LocalTrendResults",
    "MMRMResults",
    "MarginalMeans",
    "ModelWarning",
    "MultistateResults",
    "ODSResults",
    "PartialResults",
    "Pathway",
    "PathwayMixture",
    "PooledResults",
    "ProbitResults",
    "ProportionalityTest",
    "RatesResults",
    "Results",
    "SampleResults",
    "SampledResults",
    "SaturatingResults",
    "SeparationWarning",
    "StageResults",
    "SurvivalTest",
    "SurvregResults",
    "TwoPhaseResults",
    "aids_epidemic",
    "anova",
    "carcinogenesis",
    "cch",
    "clogit",
    "compare",
    "correlated_binary",
    "correlated_poisson",
    "correlation_range",
    "coxph",
    "datasets",
    "drop1",
    "emmeans",
    "episodes",
    "finegray",
    "gee",
    "glm",
    "glmer",
    "lm",
    "lmer",
    "local_trend",
    "mmrm",
    "model_matrix",
    "multistate",
    "mvprobit",
    "negative_binomial",
    "ods",
    "ods_plan",
    "ods_sample",
    "pool",
    "qic",
    "quasi",
    "rates",
    "saturating_curve",
    "surv_split",
    "survdiff",
    "survfit",
    "survreg",
    "tmerge",
    "twophase",
]

_HOMES = {
    "formula": ["model_matrix"],
    "marginal": [
        "ProbitResults",
        "correlated_binary",
        "correlated_poisson",
        "correlation_range",
        "mvprobit",
        "GEEResults",
        "GLMResults",
        "LMResults",
        "gee",
        "glm",
        "lm",
        "qic",
    ],
    "inference": [
        "Comparison",
        "MarginalMeans",
        "PooledResults",
        "anova",
        "compare",
        "drop1",
        "emmeans",
        "pool",
    ],
    "mixed": ["GLMMResults", "LMMResults", "MMRMResults", "glmer", "lmer", "mmrm"],
    "numerics.families": ["negative_binomial", "quasi"],
    "results": ["Results"],
    "results.sampled": ["SampledResults"],
    "sampling": [
        "ODSResults",
        "SampleResults",
        "TwoPhaseResults",
        "ods",
        "ods_plan",
        "ods_sample",
        "twophase",
    ],
    "statespace": [
        "Backtest",
        "CarcinogenesisPosterior",
        "CarcinogenesisResults",
        "EpidemicChain",
        "EpidemicResults",
        "IncubationPrior",
        "LocalTrendResults",
        "Pathway",
        "PathwayMixture",
        "StageResults",
        "aids_epidemic",
        "carcinogenesis",
        "local_trend",
    ],
    "survival": [
        "CaseCohortResults",
        "ClogitResults",
        "CoxResults",
        "Curves",
        "FineGrayResults",
        "MultistateResults",
        "PartialResults",
        "ProportionalityTest",
        "RatesResults",
        "SaturatingResults",
        "SurvivalTest",
        "SurvregResults",
        "cch",
        "clogit",
        "coxph",
        "episodes",
        "finegray",
        "multistate",
        "rates",
        "saturating_curve",
        "surv_split",
        "survdiff",
        "survfit",
        "survreg",
        "tmerge",
    ],
}


def __getattr__(name: str) -> object:
    """Import a subpackage when one of its names is first used."""
    if name == "datasets":
        return import_module("medmodels.datasets")
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"medmodels.{home}"), name))
    raise AttributeError(f"module 'medmodels' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
