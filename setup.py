"""The Cython extensions. All other metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SHARED = "medmodels.numerics._cython_runtime"  # memoryview support, compiled once for all kernels
CHECKED = os.environ.get("MEDMODELS_BOUNDSCHECK") == "1"
# Without errno, sqrt is one instruction. No result changes: this is not fast-math.
FLAGS = [] if os.name == "nt" else ["-O3", "-g0", "-fno-math-errno"]

sources = {
    ".".join(path.with_suffix("").parts): path for path in sorted(Path("medmodels").rglob("*.pyx"))
}
sources[SHARED] = Path(SHARED.replace(".", "/") + ".c")

setup(
    ext_modules=cythonize(
        [
            Extension(name, [path.as_posix()], extra_compile_args=FLAGS)
            for name, path in sources.items()
        ],
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": CHECKED,
            "initializedcheck": CHECKED,
            "wraparound": False,
            "cdivision": True,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
