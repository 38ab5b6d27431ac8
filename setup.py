"""Compiles each .pyx file of the core into an extension module."""

import os
import sys
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CORE = Path("tvmlite", "_core")
RUNTIME = CORE / "c"
DIRECTIVES = {"language_level": 3, "annotation_typing": False, "auto_pickle": False}
# Cython's C has unused helpers, and leaves out some casts between object types. GCC 14 would refuse the latter.
WARNINGS = ["-Wno-unused-function", "-Wno-incompatible-pointer-types"]
JOBS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


class BuildCore(build_ext):
    """Translates and compiles on all cores, and only what has changed since the last build."""

    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or JOBS
        if self.editable_mode:
            # Each editable install is given an empty folder. Share the one where wheels are built instead.
            self.build_lib = f"build/lib.{sysconfig.get_platform()}-{sys.implementation.cache_tag}"

    def build_extensions(self):
        in_c = cythonize(self.extensions, build_dir="build/cython", compiler_directives=DIRECTIVES, nthreads=JOBS)
        for extension, translated in zip(self.extensions, in_c):
            extension.sources = translated.sources
        super().build_extensions()


def extension_of(source):
    # Any extension may include the runtime's headers, and one includes its code.
    included = RUNTIME.glob("*.[ch]" if source.stem == "native" else "*.h")
    return Extension(
        ".".join(source.with_suffix("").parts),
        [str(source)],
        include_dirs=[numpy.get_include(), str(RUNTIME)],
        depends=["setup.py", *map(str, included)],
        define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
        extra_compile_args=["-O2", "-g0", "-fwrapv", "-pthread", *WARNINGS],
        extra_link_args=["-pthread"],
    )


if __name__ == "__main__":
    setup(ext_modules=list(map(extension_of, sorted(CORE.rglob("*.pyx")))), cmdclass={"build_ext": BuildCore})
