"""Have four MCMC chains found one distribution? If not, which chain is astray?

The target is a correlated Gaussian. The last chain has a bug: it ignores the correlation. Each of
its coordinates still has the right law, so a diagnostic that takes one at a time cannot see it.
"""

import jax
import jax.numpy as jnp

import jts

STEPS, BURN_IN, STEP_SIZE = 1200, 200, 1.3


def metropolis(key, correlation):
    def log_density(point):
        a, b = point
        return -(a**2 - 2 * correlation * a * b + b**2) / (2 * (1 - correlation**2))

    def step(point, noise):
        proposal = point + STEP_SIZE * noise[0]
        point = jnp.where(log_density(proposal) - log_density(point) > -noise[1], proposal, point)
        return point, point

    jump_key, accept_key = jax.random.split(key)
    noise = jax.random.normal(jump_key, (STEPS, 2)), jax.random.exponential(accept_key, (STEPS,))
    return jax.lax.scan(step, jnp.zeros(2), noise)[1][BURN_IN:]


chain_key, sound_key, buggy_key = jax.random.split(jax.random.key(0), 3)
correlations = jnp.array([0.6, 0.6, 0.6, 0.6, 0.0])
*sound, buggy = jax.jit(jax.vmap(metropolis))(jax.random.split(chain_key, 5), correlations)

# A draw is like the one before it, so whole blocks of draws trade places, not single ones.
print("Four sound chains:")
print(jts.k_sample_test(sound_key, sound, n_permutations=199, design=jts.Blocks()))
print("\nWith the bug in chain 3:")
print(jts.k_sample_test(buggy_key, [*sound[:3], buggy], n_permutations=199, design=jts.Blocks()))
