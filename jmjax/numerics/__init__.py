"""Numerical building blocks that know nothing of cohorts or models."""
