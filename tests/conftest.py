import os

# Before SciPy loads: its threads would spin against those of the other test process.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import jax
import matplotlib
import pytest

matplotlib.use("Agg")

# Most tests run large programs on small inputs, where optimising takes far longer than running.
jax.config.update("jax_disable_most_optimizations", True)
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # for subprocesses


@pytest.fixture
def optimised():
    """Compiles as for users. Exact counts and ties must survive what the optimiser does."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)
