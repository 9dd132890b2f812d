"""Models for times to events."""

from medmodels.survival.cch_fit import cch
from medmodels.survival.cch_results import CaseCohortResults
from medmodels.survival.cox_fit import coxph
from medmodels.survival.cox_results import CoxResults

__all__ = ["CaseCohortResults", "CoxResults", "cch", "coxph"]
