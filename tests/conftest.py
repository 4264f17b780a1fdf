import pytest
from hypothesis import settings

from pyagent.bundled import get_model_path
from tests.routes import get_route_path

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_user_files(tmp_path_factory):
    """The developer's own game files and openMSX scripts must not reach the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENMSX_HOME", str(tmp_path_factory.mktemp("openmsx")))
        patch.delenv("OPENMSX_USER_DATA", raising=False)
        yield


@pytest.fixture
def short_closing(monkeypatch):
    """With --steps nothing limits the episodes that follow training. This keeps them short."""
    monkeypatch.setattr("training.train._evaluate_policy", lambda *_: None)
    monkeypatch.setattr("training.train._MAX_REPORT_SECONDS", 0)
    return ["--validation.episode-count", 2, "--validation.max-steps", 50, "--validation.max-rounds", 1]


@pytest.fixture
def released_timing():
    if get_route_path() != get_model_path("keep-route.movie"):
        pytest.skip("stored inputs give the same game only with the timing of openMSX 18 and C-BIOS 0.28")
