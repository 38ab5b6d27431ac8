"""The hot paths, in Cython, and the little that all layers share."""

import sys

from tvmlite._core.moved_modules import MovedModules

sys.meta_path.append(MovedModules())
