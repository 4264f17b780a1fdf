import json
import shutil
import tarfile
import time
import zlib
from contextlib import closing
from functools import partial
from itertools import count, islice
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from pyagent.bundled import get_model_path
from pyagent.emulator.client import Emulator, Setup
from pyagent.errors import EmulatorLost, InputError
from pyagent.goals.goal_map import EXIT
from pyagent.movie import Movie
from pyagent.movies.replay import replay
from training.config.curriculum import CurriculumConfig
from training.config.search import SearchConfig
from training.curriculum.task_builder import build_stage_tasks
from training.exploration.explorer import Explorer
from training.exploration.workers import LocalExplorationWorker, launch_local_workers
from training.run.events import EventCode
from training.serialization import pack, unpack

RELEASED_RUN = Path(__file__).parents[2] / "released" / "data" / "staged-run.tar.xz"
CPU_COUNT = 1


class SharedWorker(LocalExplorationWorker):
    def close(self):
        """The `emulators` fixture closes it."""


@pytest.fixture(scope="module")
def emulators():
    emulators = Emulator.launch_many(Setup(), CPU_COUNT + 1)
    yield emulators
    for emulator in emulators:
        emulator.close()


@pytest.fixture(scope="module")
def open_explorer(emulators):
    def open_explorer(directory, seed=0, *, game=emulators[0].game, launch=None, events=None, **config):
        launch = launch or (lambda _: [SharedWorker(emulator) for emulator in emulators])
        events = [] if events is None else events
        return closing(
            Explorer(
                game,
                directory,
                SearchConfig(**config),
                seed,
                launch,
                CPU_COUNT,
                lambda *event: events.append(event),
            )
        )

    return open_explorer


def run_rollouts(explorer, rollout_count):
    for _ in islice(explorer.search(), rollout_count):
        pass


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def save_files(explorer, directory):
    explorer.save()
    explorer.publish()
    return read_files(directory)


def read_archive(directory):
    return unpack(zlib.decompress((directory / "archive.bin").read_bytes()))


@pytest.fixture(scope="module")
def explored(tmp_path_factory, open_explorer):
    """The directory of a search that has reached stage 1."""
    directory = tmp_path_factory.mktemp("explored")
    with open_explorer(directory) as explorer:
        assert not explorer.has_exit_path(0)
        assert any(explorer.stages_cleared for _ in islice(explorer.search(), 5000))
        assert [explorer.has_exit_path(stage) for stage in range(3)] == [True, False, False]
        save_files(explorer, directory)
    return directory


@pytest.fixture
def run_directory(explored, tmp_path):
    return shutil.copytree(explored, tmp_path / "run")


def test_the_route_replays_from_power_on_in_a_fresh_emulator(explored):
    movie = Movie.load(explored / "route.movie")
    assert (movie.header.state, movie.result.stages_cleared, movie.result.finished) == (None, 1, False)
    with Emulator.launch(Setup()) as emulator:
        assert len(replay(emulator, movie)) == len(movie.chunks)
        assert emulator.codec.decode_signals(emulator.restore(emulator.clone()))["stage"] == 1


def test_an_env_starts_at_a_stage_of_the_route_and_refuses_one_beyond_it(explored):
    with closing(gym.make("MSX/Keep-v0", stage=1, route=explored)) as env:
        assert env.reset(seed=0)[1]["stage"] == 1
    with pytest.raises(InputError, match="does not reach stage 2"):
        gym.make("MSX/Keep-v0", stage=2, route=explored)


def test_every_cell_with_a_distance_has_an_edge_that_reduces_it(explored):
    stage = json.loads((explored / "map.json").read_text())["stages"]["0"]
    distances = [*stage["distances"], 0]  # the exit is cell -1
    assert sum(distance is not None for distance in distances) > 40
    for cell, distance in enumerate(stage["distances"]):
        if distance is not None:
            next_distances = [distances[target] for origin, target, *_ in stage["moves"] if origin == cell]
            assert min(each for each in next_distances if each is not None) < distance


def test_a_resumed_search_has_its_whole_archive_and_continues(open_explorer, run_directory):
    files, events = read_files(run_directory), []
    with open_explorer(run_directory, events=events) as explorer:
        assert (save_files(explorer, run_directory), events) == (files, [])
        steps = explorer.steps
        run_rollouts(explorer, 5)
        assert explorer.steps > steps > 0


def test_a_released_archive_is_saved_again_unchanged(open_explorer, tmp_path):
    with tarfile.open(RELEASED_RUN, "r|xz") as tar:
        for member in tar:
            if member.name.endswith("archive.bin"):
                (tmp_path / "archive.bin").write_bytes(tar.extractfile(member).read())
    released = read_archive(tmp_path)
    with open_explorer(tmp_path) as explorer:
        assert all(key == entry.cell.key for key, entry in explorer.archive.entries.items())
        explorer.save()
    saved = read_archive(tmp_path)
    del saved["counters"]["columns"]
    assert (saved.pop("details"), saved.pop("hit_inputs")) == ({}, {})
    assert pack(saved) == pack(released)


@pytest.fixture(scope="module")
def reference_files(tmp_path_factory, open_explorer):
    """The files of an undisturbed search of 20 rollouts with seed 1."""
    directory = tmp_path_factory.mktemp("reference")
    with open_explorer(directory, 1) as explorer:
        run_rollouts(explorer, 20)
        return save_files(explorer, directory)


@pytest.fixture(scope="module")
def new_archive(tmp_path_factory, open_explorer):
    """The archive.bin of a search that has only just begun."""
    directory = tmp_path_factory.mktemp("new")
    with open_explorer(directory) as explorer:
        explorer.save()
    return read_files(directory)["archive.bin"]


def test_another_seed_gives_another_search(open_explorer, reference_files, tmp_path):
    with open_explorer(tmp_path, 2) as explorer:
        run_rollouts(explorer, 20)
        assert save_files(explorer, tmp_path)["archive.bin"] != reference_files["archive.bin"]


def test_saving_publishing_and_restarting_do_not_change_the_search(open_explorer, reference_files, tmp_path):
    with open_explorer(tmp_path, 1) as explorer:
        for rollout_count in (1, 7, 12):
            run_rollouts(explorer, rollout_count)
            files = save_files(explorer, tmp_path)
    assert files == reference_files


def test_slow_and_lost_emulators_do_not_change_the_search(open_explorer, reference_files, tmp_path):
    task_counter, events = count(), []

    class UnreliableWorker:
        def __init__(self, worker):
            self._worker, self.close = worker, worker.close

        def execute(self, work):
            index = next(task_counter)
            result = self._worker.execute(work)
            if index == 9:
                raise EmulatorLost("killed")
            time.sleep(0.1 * (index % 5 == 0))  # so that later tasks finish first
            return result

    def launch(worker_count):
        return [UnreliableWorker(worker) for worker in launch_local_workers(Setup(), worker_count)]

    with open_explorer(tmp_path, 1, launch=launch, events=events) as explorer:
        run_rollouts(explorer, 20)
        assert save_files(explorer, tmp_path) == reference_files
    assert EventCode.EMULATOR_REPLACED in dict(events)


@pytest.mark.parametrize("is_replaced", [False, True], ids=["deleted", "replaced"])
def test_a_route_that_the_archive_lacks_is_imported(open_explorer, run_directory, new_archive, is_replaced):
    (run_directory / "archive.bin").unlink()
    if is_replaced:
        (run_directory / "archive.bin").write_bytes(new_archive)
    files, events = read_files(run_directory), []
    with open_explorer(run_directory, events=events) as explorer:
        assert (read_files(run_directory), events) == (files, [])
        assert explorer.stages_cleared == explorer.publish().stages_cleared == 1
    assert Movie.load(run_directory / "route.movie").result.stages_cleared == 1
    old_map, new_map = (json.loads(each["map.json"])["stages"] for each in (files, read_files(run_directory)))
    assert new_map["0"] == old_map["0"]
    assert len(events) == 1


@pytest.mark.usefixtures("released_timing")
def test_an_imported_route_that_finishes_the_game_ends_the_search(open_explorer, tmp_path):
    shutil.copy(get_model_path("keep-win.movie"), tmp_path / "route.movie")
    with open_explorer(tmp_path) as explorer:
        assert not list(islice(explorer.search(), 1))
        assert explorer.archive.winner.resources[-1] == -2  # the movie has two deaths
        assert explorer.stages_cleared == 7


def test_every_stage_can_be_expanded_and_taught_from_the_bundled_route(open_explorer, tmp_path):
    with open_explorer(tmp_path) as explorer:
        explorer.import_bundled_route()
        assert (explorer.stages_cleared, read_files(tmp_path)) == (7, {})
        assert all(map(explorer.has_exit_path, range(7)))
        edge_count = len(explorer.graph.edges[1])
        assert len(list(islice(explorer.expand_graph(1), 10))) == 10
        assert len(explorer.graph.edges[1]) > edge_count
        config = CurriculumConfig(starts={"states_per_stage": 3})
        tasks = build_stage_tasks(explorer, 1, {0: EXIT}, np.random.default_rng(0), lambda: False, config)
        assert len(tasks.states) == 4


@pytest.mark.parametrize("reason", ["disabled", "resumed", "desynchronised"])
def test_the_bundled_route_is_not_imported(open_explorer, tmp_path, new_archive, monkeypatch, reason):
    if reason == "resumed":
        (tmp_path / "archive.bin").write_bytes(new_archive)
    if reason == "desynchronised":
        movie = Movie.load(get_model_path("keep-route.movie"))
        movie.chunks[0] = movie.chunks[0].model_copy(update={"checksum": 0})
        movie.save(path := tmp_path / "bundled.movie")
        monkeypatch.setattr("training.exploration.explorer.list_route_paths", lambda _: [path])
    with open_explorer(tmp_path, use_bundled_route=reason != "disabled") as explorer:
        explorer.import_bundled_route()
        assert explorer.stages_cleared == 0


def test_a_better_route_that_does_not_replay_is_kept(open_explorer, run_directory):
    (run_directory / "archive.bin").unlink()
    movie = Movie.load(path := run_directory / "route.movie")
    movie.chunks[0] = movie.chunks[0].model_copy(update={"checksum": 0})
    movie.save(path)
    with open_explorer(run_directory) as explorer:
        assert explorer.publish().stages_cleared == Movie.load(explorer.route_path).result.stages_cleared == 0
    assert Movie.load(path) == movie


@pytest.mark.parametrize("field", ["place", "resources"])
def test_an_archive_is_rebuilt_for_a_changed_game_file(open_explorer, run_directory, emulators, field):
    game = emulators[0].game
    game = game.model_copy(update={field: (*getattr(game, field), "room")})
    files = read_files(run_directory)
    with open_explorer(run_directory, game=game) as explorer:
        assert read_files(run_directory) == files
        sizes = {(len(entry.cell), len(entry.resources)) for entry in explorer.archive.entries.values()}
        assert sizes == {(5 + len(game.place), 1 + len(game.resources))}
        run_rollouts(explorer, 3)
        explorer.save()
        assert explorer.stages_cleared == 1
    assert [path.read_bytes() for path in run_directory.glob("archive.*.bin")] == [files["archive.bin"]]


def test_an_archive_whose_inputs_no_longer_get_as_far_is_refused(open_explorer, run_directory):
    content = read_archive(run_directory)
    # One frame for each step, in place of four, stands for a set-up with other timing.
    content["trails"]["inputs"][1:] = [
        bytes(1 if index % 13 == 11 else byte for index, byte in enumerate(inputs))
        for inputs in content["trails"]["inputs"][1:]
    ]
    (run_directory / "archive.bin").write_bytes(zlib.compress(pack(content)))
    files = read_files(run_directory)
    with pytest.raises(InputError, match="another game file, openMSX or system ROM"):
        open_explorer(run_directory)
    assert read_files(run_directory) == files


def test_a_crossing_is_refined_before_the_search_continues_from_it(open_explorer, tmp_path):
    with open_explorer(tmp_path) as explorer:
        archive, rollouts = explorer.archive, islice(explorer.search(), 400)
        assert any(explorer.stages_cleared for _ in rollouts)
        first = archive.entrances[1]
        assert any(archive.entrances[1].rank > first.rank for _ in rollouts)
        run_rollouts(explorer, 10)
        entrance = archive.entrances[1]
        assert all(entrance.node in each.node.iterate_to_root() for each in archive.list_best_entries(1))
        explorer.save()
        assert explorer.publish().stage_starts[1] == entrance.node.steps
    files = read_files(tmp_path)
    with open_explorer(tmp_path) as explorer:
        assert save_files(explorer, tmp_path) == files


def test_a_demonstration_takes_the_search_as_far_as_it_goes(open_explorer, explored, tmp_path):
    with open_explorer(tmp_path) as explorer:
        explorer.import_movie(explored / "route.movie")
        assert explorer.stages_cleared == 1


def test_a_game_with_no_position_is_refused_with_the_reason(open_explorer, tmp_path):
    with Emulator.launch(Setup(game="generic")) as emulator:
        open_generic = partial(open_explorer, game=emulator.game)
    with pytest.raises(InputError, match="no variables x and y"):
        open_generic(tmp_path)
