import shutil

import pytest

from pyagent.envs.named_states import get_state_directory, list_states
from pyagent.errors import InputError
from pyagent.movie import Movie
from tests.pyagent.envs.trajectories import RIGHT
from tests.routes import get_route_path


@pytest.fixture(autouse=True)
def _isolate_states(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path))


def save_state_after_walking(env, name):
    env.reset(seed=0)
    x = [env.step(RIGHT)[-1]["x"] for _ in range(20)][-1]
    return env.unwrapped.save_state(name), x


def test_every_episode_starts_at_the_named_state(env, make_vector_env):
    path, x = save_state_after_walking(env, "Étage 1")
    assert list_states("keep") == {"Étage 1": path}
    envs = make_vector_env(2, state="étage 1", noop_max=0)
    for seed in range(2):
        assert envs.reset(seed=seed)[1]["x"].tolist() == [x, x]


def test_load_state_changes_the_start_of_later_episodes(make_env):
    env = make_env(noop_max=0)
    _, x = save_state_after_walking(env, "walked")
    assert env.reset()[1]["x"] < x
    env.unwrapped.load_state("walked")
    assert env.reset()[1]["x"] == x


def test_a_movie_stands_for_its_last_frame(make_env, tmp_path):
    movie = Movie.load(get_route_path())
    Movie(movie.header, movie.chunks[:10]).save(path := tmp_path / "partial.movie")
    assert make_env(state=path).reset()[1]["stage"] == 1


def test_a_state_is_not_overwritten_by_default(env):
    path, _ = save_state_after_walking(env, "first")
    content = path.read_bytes()
    env.step(RIGHT)
    with pytest.raises(InputError, match="exists already"):
        env.unwrapped.save_state("FIRST")
    assert path.read_bytes() == content
    assert env.unwrapped.save_state("FIRST", overwrite=True).read_bytes() != content


def test_invalid_states_are_refused(env, make_env, tmp_path):
    path, _ = save_state_after_walking(env, "first")
    with pytest.raises(InputError, match="expected a state name"):
        env.unwrapped.save_state("../outside")
    with pytest.raises(InputError, match="expected one of: first"):
        env.unwrapped.load_state("second")
    with pytest.raises(InputError, match="embeds an openMSX state"):
        env.unwrapped.load_state(shutil.copy(path, tmp_path))
    with pytest.raises(InputError, match="ends with goal"):
        env.unwrapped.load_state(get_route_path())
    with pytest.raises(InputError, match="state and stage"):
        make_env(state="first", stage=1)
    assert list(get_state_directory("keep").iterdir()) == [path]
