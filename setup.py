"""Compiles each .pyx file of the core into an extension module."""

import os
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup

CORE = Path("tvmlite", "_core")
JOBS = os.cpu_count()

extensions = [
    Extension(
        f"tvmlite._core.{source.stem}",
        [str(source)],
        include_dirs=[str(CORE), numpy.get_include()],
        depends=[str(header) for header in CORE.glob("*.h")],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=["-O2", "-g0", "-fwrapv", "-pthread"],
        extra_link_args=["-pthread"],
    )
    for source in sorted(CORE.glob("*.pyx"))
]
DIRECTIVES = {"language_level": 3, "annotation_typing": False, "auto_pickle": False}

setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=DIRECTIVES),
    options={"build_ext": {"parallel": JOBS}},
)
