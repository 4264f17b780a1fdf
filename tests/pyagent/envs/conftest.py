from contextlib import ExitStack, closing

import gymnasium
import pytest

from pyagent.video import direct


@pytest.fixture(params=["direct", "debugger"])
def vram_path(request, monkeypatch):
    """Runs a test twice: its new envs read VRAM as `env` does, then through `debug read_block`."""
    if request.param == "debugger":
        monkeypatch.setattr(direct, "is_supported", lambda _: False)


@pytest.fixture
def make_env():
    with ExitStack() as stack:
        yield lambda name="Keep", **options: stack.enter_context(gymnasium.make(f"MSX/{name}-v0", **options))


@pytest.fixture
def make_vector_env():
    with ExitStack() as stack:
        yield lambda count, name="Keep", **options: stack.enter_context(
            closing(gymnasium.make_vec(f"MSX/{name}-v0", count, **options))
        )


@pytest.fixture(scope="module")
def env():
    with gymnasium.make("MSX/Keep-v0", render_mode="rgb_array") as env:
        yield env
