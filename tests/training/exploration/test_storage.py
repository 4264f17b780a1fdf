"""Untrusted archives, and the files that a search must not lose."""

import json
import random
import zlib
from contextlib import suppress

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyagent.errors import InputError
from pyagent.movie import Header, Movie, Result
from pyagent.state.cells import Cell
from training.exploration import storage
from training.exploration.archive import Archive, ArchiveEntry
from training.exploration.graph import EXIT, TransitionGraph
from training.exploration.strategy import StrategyState
from training.exploration.trajectories import TrajectoryNode
from training.serialization import pack, unpack

VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=3) | st.binary(max_size=20),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=8,
)


COUNTERS = storage.SearchCounters(
    steps=9, title_steps=1, strategy=StrategyState(stalled=(0, (0, 0)), deaths=0, fine=[])
)


def load_archive(path):
    return storage.load_archive(path, Archive(random.Random()), TransitionGraph())


@pytest.fixture(scope="module")
def valid_archive(tmp_path_factory):
    path, archive = tmp_path_factory.mktemp("archive") / "valid_archive", Archive(random.Random())
    archive.add_entry(1, entry := ArchiveEntry(Cell((0,) * 8), TrajectoryNode(None, bytes(13)), (1,), 0))
    archive.record_entrance(entry)
    storage.save_archive(path, archive, TransitionGraph(), COUNTERS)
    assert load_archive(path) == COUNTERS
    return path


@given(st.data())
def test_any_value_anywhere_loads_or_is_refused_by_name_and_nothing_is_written(valid_archive, data):
    container = content = unpack(zlib.decompress(valid_archive.read_bytes()))
    while True:
        key = data.draw(
            st.sampled_from(list(container) if isinstance(container, dict) else range(len(container)))
        )
        if not (isinstance(container[key], dict | list) and container[key] and data.draw(st.integers(0, 3))):
            break
        container = container[key]
    container[key] = data.draw(VALUES)
    (path := valid_archive.with_name("mutated")).write_bytes(zlib.compress(pack(content)))
    with suppress(InputError):
        assert isinstance(load_archive(path), storage.SearchCounters)
    assert {*valid_archive.parent.iterdir()} == {valid_archive, path}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (bytes(2 << 20), "unpacks to over 1 MiB"),
        (msgpack.packb({"ndarray": ["|O", [1], bytes(8)]}), "expected an array of numbers"),
        (msgpack.packb({"version": 2}), "has format 2"),
    ],
    ids=["bomb", "objects", "newer"],
)
def test_an_archive_is_refused_with_the_reason(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(storage, "MAX_BYTES", 1 << 20)
    (tmp_path / "a").write_bytes(zlib.compress(content))
    with pytest.raises(InputError, match=message):
        load_archive(tmp_path / "a")


def save_map(path, cell_counts, *, has_exit=True, names="abcde"):
    """Save a chain of `cell_counts[stage]` cells for each stage, and return the counts in the file."""
    archive, graph = Archive(random.Random()), TransitionGraph()
    for stage, count in cell_counts.items():
        cells = [Cell((stage, 0, 0, x, 0)) for x in range(count)]
        archive.record_entrance(ArchiveEntry(cells[0], TrajectoryNode(None, b""), (1,)))
        for cell in cells:
            graph.add_node(cell.key, cell)
        if has_exit:
            graph.record_edge(stage, cells[-1].key, EXIT, 1, has_damage=False)
    storage.save_map(path, "keep", names, archive, graph)
    return {int(stage): len(each["cells"]) for stage, each in json.loads(path.read_text())["stages"].items()}


def test_the_map_keeps_each_stage_that_the_existing_file_maps_better(tmp_path):
    path = tmp_path / "map.json"
    save_map(path, {0: 3, 1: 3, 2: 3})
    assert save_map(path, {0: 5, 1: 2}) == {0: 5, 1: 3, 2: 3}
    assert save_map(path, {1: 9}, has_exit=False) == {0: 5, 1: 3, 2: 3}
    assert list(tmp_path.iterdir()) == [path]


def test_a_map_that_cannot_be_merged_is_backed_up(tmp_path):
    (path := tmp_path / "map.json").write_bytes(b"\xff not JSON")
    save_map(path, {0: 3, 1: 3})
    second = path.read_bytes()
    assert save_map(path, {0: 2}, names="vwxyz") == {0: 2}
    assert {each.read_bytes() for each in tmp_path.glob("map.*.json")} == {b"\xff not JSON", second}


def create_route(stages_cleared, *, finished=False, openmsx="18"):
    header = Header(game="keep", rom_sha1="0", machine="C-BIOS_MSX2", openmsx=openmsx)
    return Movie(header, [], Result(stages_cleared=stages_cleared, finished=finished))


@pytest.mark.parametrize("openmsx", ["18", "21"])
@pytest.mark.parametrize(("stages_cleared", "finished"), [(3, False), (2, True)])
def test_a_better_route_is_never_replaced(tmp_path, stages_cleared, finished, openmsx):
    (better := create_route(stages_cleared, finished=finished, openmsx=openmsx)).save(
        path := tmp_path / "route.movie"
    )
    assert storage.save_route(path, create_route(2), force_backup=False) == tmp_path / "latest.movie"
    assert (Movie.load(path), Movie.load(tmp_path / "latest.movie")) == (better, create_route(2))


@pytest.mark.parametrize(("openmsx", "backup_count"), [("18", 0), ("21", 1)])
def test_a_replaced_route_is_backed_up_if_it_is_from_another_setup(tmp_path, openmsx, backup_count):
    (previous := create_route(2, openmsx=openmsx)).save(path := tmp_path / "route.movie")
    assert Movie.load(storage.save_route(path, create_route(2), force_backup=False)) == create_route(2)
    assert [Movie.load(each) for each in tmp_path.glob("route.*.movie")] == [previous] * backup_count
