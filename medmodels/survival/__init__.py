"""Models for times to events."""

from medmodels.survival.cox_fit import coxph
from medmodels.survival.cox_results import CoxResults

__all__ = ["CoxResults", "coxph"]
