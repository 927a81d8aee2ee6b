"""Every test runs apart from the user's archives and caches, with seeded properties."""

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("symlite", derandomize=True, database=None, deadline=None, max_examples=40,
                          suppress_health_check=list(HealthCheck))
settings.load_profile("symlite")

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    for name in ("SYMLITE_PATH", "SYMLITE_CACHE_MB", "DEBUGINFOD_URLS"):
        monkeypatch.delenv(name, raising=False)
    cache = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("PERF_BUILDID_DIR", str(cache / "perf"))
