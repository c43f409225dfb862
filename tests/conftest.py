import jax
import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def quick_compilation():
    """For large programs on small inputs, where optimising takes far longer than running."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
