"""Makes every run alike: fixed random examples, and no compiled code left over from an earlier run."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config: pytest.Config) -> None:
    # Not a fixture, because a test module may compile something as it is imported.
    directory = tempfile.TemporaryDirectory(prefix="tinyad-cache-")
    config.add_cleanup(directory.cleanup)
    os.environ["TINYAD_CACHE_DIR"] = directory.name
