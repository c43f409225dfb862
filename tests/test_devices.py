"""Meshes of several devices and processes. Each test needs a JAX of its own, so a subprocess."""

import signal
import socket
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

CHECK = """
import numpy as np, jts

key = jax.random.key(0)
x, y = np.random.default_rng(0).normal(size=(2, 30, 2))

def check(mesh, statistic=jts.MarginalKS()):
    def test(x, mesh):
        options = dict(n_permutations=41, batch_size=4, mesh=mesh)
        return jts.permutation_test(key, x, y, statistic, **options)

    alone, spread = test(x, None), test(x, mesh)
    np.testing.assert_allclose(spread.null_distribution, alone.null_distribution, rtol=1e-5)
    assert float(spread.pvalue) == float(alone.pvalue)
    return test

def check_power(mesh):
    def pvalues(mesh):
        problem = jts.problems.GVM(shift=0.3)
        return jts.power(key, problem, jts.Hotelling(), 20, n_trials=7, mesh=mesh).pvalues

    np.testing.assert_array_equal(pvalues(mesh), pvalues(None))
"""

FOUR_DEVICES = f"""
import jax
jax.config.update("jax_num_cpu_devices", 4)
{CHECK}
from jax.sharding import AxisType, NamedSharding, PartitionSpec

explicit = jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit,) * 2)
auto = jax.make_mesh((4,), ("a",), (AxisType.Auto,))
check(auto, jts.Fuse(jts.Energy(), lambda a, b: a.mean()))
check_power(auto)
few = jts.permutation_test(key, x[:5], y[:5], jts.MarginalKS(), mesh=auto).null_distribution
assert (few == jts.permutation_test(key, x[:5], y[:5], jts.MarginalKS()).null_distribution).all()

second, ks = jax.devices()[1], jts.MarginalKS()
a, b = jax.device_put((x, y), second)
for there in (
    jts.permutation_test(key, a, b, ks),
    jts.permutation_test(key, a[:4], y[:4], ks),
    jts.pairwise(key, [a, b], ks),
):
    assert there.pvalue.devices() == {{second}}
assert ks(a, b).devices() == {{second}} and float(ks(a, b)) == float(ks(x, y))

test = check(explicit)
with jax.set_mesh(explicit):
    check_power(explicit)
    sharded = jax.device_put(x, NamedSharding(explicit, PartitionSpec("a")))
    inside_jit = jax.jit(lambda x: test(x, explicit).pvalue)(sharded)
    assert float(inside_jit) == float(test(sharded, explicit).pvalue)
"""

TWO_PROCESSES = f"""
import sys, jax
from jax._src.lib import _jax

# Gloo would listen on the address of the host's name. Keep it on loopback.
make = _jax.make_gloo_tcp_collectives
_jax.make_gloo_tcp_collectives = lambda **options: make(**options | dict(hostname="127.0.0.1"))
jax.distributed.initialize(
    sys.argv[1], 2, int(sys.argv[2]),
    coordinator_bind_address=sys.argv[1], cluster_detection_method="deactivate",
)
{CHECK}
mesh = jax.make_mesh((2,), ("hosts",))
assert jax.process_count() == 2
check(mesh)
check_power(mesh)
"""


ENDLESS = """
import signal, jax, numpy as np, jts

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs ignore it
x, y = np.random.default_rng(0).normal(size=(2, 8000, 30))
jts.permutation_test(jax.random.key(0), x, y, jts.MarginalKS(), n_permutations=10**7, progress=True)
"""


def run_together(*commands):
    processes = [subprocess.Popen([sys.executable, "-c", *command]) for command in commands]
    try:
        assert [process.wait(timeout=240) for process in processes] == [0] * len(commands)
    finally:
        for process in processes:
            process.kill()


def test_four_devices_give_the_labellings_of_one():
    run_together([FOUR_DEVICES])


@pytest.mark.skipif(sys.platform != "linux", reason="CPU collectives need Gloo")
def test_two_processes_give_the_labellings_of_one():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    run_together(*([TWO_PROCESSES, address, str(rank)] for rank in range(2)))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_a_test_that_shows_progress():
    with subprocess.Popen([sys.executable, "-c", ENDLESS], stderr=subprocess.PIPE) as process:
        try:
            shown = b""
            while shown.count(b"/10000001") < 2:  # the bar has moved, so batches are running
                shown += (more := process.stderr.read1())
                assert more, shown.decode()
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=30)[1]
        finally:
            process.kill()
