"""The exact likelihood and its scan as pure JAX functions, for jit, grad, vmap and hessian.

Importing this changes none of JAX's settings. Turn float64 on yourself, with
`jax.config.update("jax_enable_x64", True)` or `with jax.enable_x64():`.
"""

from importlib.util import find_spec

if find_spec("jax") is None:
    raise ImportError(
        'JAX is not installed. In your clone of hawkeskit, run: pip install ".[jax]" '
        '(or ".[cuda]" for an NVIDIA GPU).'
    )

from hawkeskit.jax.data import Data, prepare
from hawkeskit.jax.likelihood import log_intensities, log_likelihood
from hawkeskit.jax.params import parameters, to_model
from hawkeskit.jax.recurrence import scan

__all__ = ["Data", "log_intensities", "log_likelihood", "parameters", "prepare", "scan", "to_model"]
