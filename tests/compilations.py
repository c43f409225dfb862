"""Counts the programs that JAX compiles."""

from contextlib import contextmanager

import jax


@contextmanager
def compilations():
    """Yields a list that gets one entry for each program that is lowered meanwhile."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield seen
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
