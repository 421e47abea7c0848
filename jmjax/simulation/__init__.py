"""Cohorts drawn from a model."""

from jmjax.simulation.cohorts import simulate

__all__ = ["simulate"]
