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


@pytest.fixture(scope="session", autouse=True)
def compile_once(tmp_path_factory):
    """jts keeps only a few programs, and many tests, snippets and examples need the same ones."""
    jax.config.update("jax_compilation_cache_dir", str(tmp_path_factory.mktemp("programs")))


@pytest.fixture
def optimised():
    """Compiles as for users. Exact counts and ties must survive what the optimiser does."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)
