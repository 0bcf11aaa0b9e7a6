"""Curve functions that the stored pickles import. The module and function names must not change."""

import jax.numpy as jnp


def evaluate_cooling(params, x):
    return params["excess"] * jnp.exp(-params["rate"] * x) + params["room"]


def evaluate_decay(params, x, offset=1.0):
    return params[0] * jnp.exp(-params[1] * x) + offset
