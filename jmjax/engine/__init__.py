"""Integrates a model's equations over the latent state, batches, differentiates and compiles them.

Models and parts are plain `jax.numpy`, written for one subject. Only this package knows how arrays
are laid out in a block, how derivatives are carried along, and how XLA is steered.
"""
