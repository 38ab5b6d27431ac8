import os

from hypothesis import HealthCheck, settings

# A model from a developer's own cache would not pass through the code under test.
os.environ.pop("TVMLITE_CACHE_DIR", None)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
