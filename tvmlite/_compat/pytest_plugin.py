"""What TVM's pytest plugin does for tests that take `target` and `dev`."""

from tvmlite._testing import TargetPlugin

pytest_generate_tests = TargetPlugin().pytest_generate_tests
