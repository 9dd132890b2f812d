"""The posteriors of `samplers.py` in NumPyro: with a dense metric, and from the posterior mean."""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import distributions
from numpyro.infer import MCMC, NUTS


def swiss(data, point):
    n = data["design"].shape[1]
    factors, slopes = jnp.exp(data["x"] @ point[n + 2 :]), jnp.diff(point[:n])
    mu = data["design"] @ jnp.exp(point[:n]) * factors / factors.mean()
    value = (
        distributions.NegativeBinomial2(mu, jnp.exp(-2 * point[n + 1])).log_prob(data["y"]).sum()
    )
    shocks = jnp.append(slopes[0] * 0.51**0.5, slopes[1:] - 0.7 * slopes[:-1])
    value += distributions.Normal(0, jnp.exp(point[n])).log_prob(shocks).sum()
    squares = ((point - data["means"]) / data["sds"]) ** 2
    return (squares[0] + squares[n:].sum()) / 2 - value


def doctors(data, point):
    """Two stages have a closed form, as they do in medmodels."""
    g = data["x"] @ point[2:] / data["typical_age"]
    first, last = (jnp.exp(4 * data[age] * jnp.log1p(g / 4)) for age in ("age_start", "age_end"))
    mu = jnp.exp(data["x"] @ point[:2]) * ((last - first) / g - 5) / g * data["person_years"] / 5
    squares = ((point - data["means"]) / data["sds"]) ** 2
    return squares.sum() / 2 - (data["cases"] * jnp.log(mu) - mu).sum()


def main(name, folder):
    numpyro.set_host_device_count(4)
    numpyro.enable_x64()
    data = dict(np.load(f"{folder}/in.npz"))
    potential, target = {"swiss": (swiss, 0.9), "doctors": (doctors, 0.8)}[name]
    kernel = NUTS(
        potential_fn=lambda p: potential(data, p), dense_mass=True, target_accept_prob=target
    )

    @jax.pmap  # as chain_method="parallel" does, but compiled only once
    def run(key):
        chain = MCMC(kernel, num_warmup=500, num_samples=2000, progress_bar=False)
        chain.run(key, init_params=jnp.asarray(data["start"]))
        return chain.get_samples()

    points, seconds = [], []
    for seed in range(int(data["seeds"]) + 1):
        start = time.perf_counter()
        points.append(np.asarray(run(jax.random.split(jax.random.PRNGKey(seed), 4))))
        seconds.append(time.perf_counter() - start)
    np.savez(f"{folder}/out.npz", points=points[1:], seconds=seconds[1:])


if __name__ == "__main__":
    main(*sys.argv[1:])
