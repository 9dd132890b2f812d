"""Example data sets, with the column names and codings that they have in R."""

from medmodels.datasets.catalog import available, describe, load

__all__ = ["available", "describe", "load"]
