"""What linters cannot see: kernels keep to the floors, match their stubs, and can be stopped."""

import _thread
import ast
import importlib
import re
import signal
import threading
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import medmodels as mm
from medmodels.numerics.ranking import rank
from medmodels.numerics.threads import SERIAL_BLAS

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "medmodels"


def test_imports_of_and_by_kernels_keep_to_the_floors():
    (contract,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ]
    depth = {name: i for i, layer in enumerate(contract["layers"]) for name in layer.split(" | ")}
    for path in PACKAGE.glob("*/*.p[yx]*"):
        own = path.parent.name
        if own in depth:
            used = set(re.findall(r"^from medmodels\.(\w+)", path.read_text("utf-8"), re.M)) - {own}
            assert all(depth[name] > depth[own] for name in used), path


@pytest.mark.parametrize("source", sorted(PACKAGE.glob("*/*.pyx")), ids=lambda path: path.stem)
def test_stub_matches_kernel(source):
    kernel = importlib.import_module(f"medmodels.{source.parent.name}.{source.stem}")
    declared = {
        getattr(node, "name", None)
        for node in ast.parse(source.with_suffix(".pyi").read_text()).body
    }
    defined = {
        name
        for name, value in vars(kernel).items()
        if getattr(value, "__module__", "") == kernel.__name__
    }
    assert declared - {None} == {name for name in defined if not name.startswith("_")}


@pytest.mark.parametrize("size", [1, 50, 5000])
def test_ranks_equal_numpys(size):
    rng = np.random.default_rng(size)
    whole = rng.integers(-9, 99, size).astype(float)
    neighbours = 1 + np.finfo(float).eps * whole
    for values in (
        whole,
        whole * 1e9,
        whole / 7,
        neighbours,
        -neighbours,
        rng.normal(size=size),
        whole * 0,
    ):
        distinct, ranks = np.unique(values, return_inverse=True)
        np.testing.assert_equal(rank(values), (ranks, distinct))
        np.testing.assert_equal(rank(np.append(values, np.nan)), (np.append(ranks, -1), distinct))


def test_factor_of_many_levels_equals_dense_least_squares():
    rng = np.random.default_rng(0)
    data = {
        "g": rng.integers(0, 40, 9000),
        "x": rng.normal(size=9000),
        "w": rng.uniform(1, 2, 9000),
    }
    data["y"] = data["x"] + data["g"] % 3 + rng.normal(size=9000)
    fit = mm.lm("y ~ x + factor(g)", data, weights="w")
    x = mm.model_matrix("y ~ x + factor(g)", data).to_numpy()
    inverse = np.linalg.inv(x.T @ (x * data["w"][:, None]))
    np.testing.assert_allclose(fit.params, inverse @ x.T @ (data["w"] * data["y"]), atol=1e-10)
    np.testing.assert_allclose(fit.bse**2, fit.scale * inverse.diagonal(), rtol=1e-9)


def test_ctrl_c_stops_a_long_fit():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    rng = np.random.default_rng(0)
    data = {"t": rng.integers(1, 3, 60_000), "x": rng.normal(size=60_000)}  # most of a minute
    timer = threading.Timer(0.2, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        mm.coxph("Surv(t) ~ x", data, ties="exact")
    timer.join()


def test_any_thread_sets_and_lifts_the_limit_on_blas():
    def counts():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    before = counts()
    with ThreadPoolExecutor(1) as other:
        SERIAL_BLAS.__enter__()
        other.submit(SERIAL_BLAS.__exit__).result()
        assert counts() == before
        other.submit(SERIAL_BLAS.__enter__).result()
        assert counts() == {1}
        SERIAL_BLAS.__exit__()
    assert counts() == before
