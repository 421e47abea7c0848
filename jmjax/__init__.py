"""Joint models for repeated scores and events, on JAX."""

__version__ = "0.1.0"
