"""The joint latent class illness-death model (Rouanet and others, 2016)."""

from jmjax.models.latent_class.description import Knot, LatentClassModel

__all__ = ["Knot", "LatentClassModel"]
