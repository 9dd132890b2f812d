"""Tools that take fits of any model."""

from medmodels.inference.nested import anova

__all__ = ["anova"]
