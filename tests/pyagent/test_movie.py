import tracemalloc
import zlib

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyagent import movie as movie_format
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.errors import InputError
from pyagent.movie import MAGIC, Chunk, Header, Movie, Result, pack

HEADER = Header(game="keep", rom_sha1="0" * 40, machine="C-BIOS_MSX2_JP", openmsx="openMSX 18.0")
CHUNK = Chunk(player="policy", inputs=pack_input(NO_KEYS, 4, 0), checksum=1)

inputs = st.integers(1, 254).flatmap(
    lambda frames: st.builds(
        pack_input, st.binary(min_size=11, max_size=11), st.just(frames), st.integers(0, frames)
    )
)
chunks = st.builds(
    Chunk,
    player=st.sampled_from(["title", "wait", "explorer", "policy", "person"]),
    inputs=st.lists(inputs, min_size=1, max_size=4).map(b"".join),
    checksum=st.integers(0, 2**32 - 1),
    pictures=st.none() | st.binary(max_size=8),
)
results = st.builds(
    Result,
    stages_cleared=st.integers(0, 99),
    finished=st.booleans(),
    stage_starts=st.dictionaries(st.integers(0, 9), st.integers(0, 999)),
)
movies = st.builds(Movie, st.just(HEADER), st.lists(chunks, max_size=4), st.none() | results)
arbitrary_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("parser") / "a.movie"


def load_bytes(path, data):
    path.write_bytes(data)
    return Movie.load(path)


def pack_movie(movie):
    return MAGIC + b"".join(pack(part) for part in (movie.header, *movie.chunks, movie.result) if part)


def pack_fields(tag, fields):
    body = msgpack.packb({tag: fields})
    return msgpack.packb([zlib.crc32(body), body])


def assert_rejected_or_prefix(path, data, movie):
    try:
        loaded = load_bytes(path, data)
    except InputError:
        return
    assert loaded.header == movie.header
    assert loaded.chunks == movie.chunks[: len(loaded.chunks)]
    assert loaded.result is None or loaded == movie


@given(movies)
def test_a_movie_loads_as_it_was_saved(path, movie):
    movie.save(path)
    assert Movie.load(path) == movie


@given(movies, st.data())
def test_a_movie_truncated_anywhere_keeps_its_whole_chunks(path, movie, data):
    whole = pack_movie(movie)
    size = data.draw(st.integers(len(MAGIC + pack(HEADER)), len(whole)))
    kept = sum(
        len(pack_movie(Movie(HEADER, movie.chunks[: n + 1]))) <= size for n in range(len(movie.chunks))
    )
    assert load_bytes(path, whole[:size]).chunks == movie.chunks[:kept]


@given(movies, st.data())
def test_a_changed_byte_never_gives_different_inputs(path, movie, data):
    damaged = bytearray(pack_movie(movie))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    assert_rejected_or_prefix(path, damaged, movie)


@given(st.binary(max_size=200))
def test_random_bytes_are_rejected_by_name(path, noise):
    with pytest.raises(InputError, match=path.name):
        load_bytes(path, MAGIC + noise)


@given(st.sampled_from([HEADER, CHUNK, Result(stages_cleared=0, finished=False)]), st.data())
def test_any_value_in_any_field_loads_or_is_rejected_by_name(path, part, data):
    fields = part.model_dump()
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(arbitrary_values)
    before = b"" if part is HEADER else pack(HEADER)
    try:
        loaded = load_bytes(path, MAGIC + before + pack_fields(part.tag, fields))
    except InputError as error:
        assert path.name in str(error)
    else:
        assert load_bytes(path, pack_movie(loaded)) == loaded


@pytest.mark.parametrize("field", ["game", "machine", "openmsx", "rom_sha1"])
@pytest.mark.parametrize("text", ["../evil.tcl", "C:\\evil", "a\0b", "\x1b[2J", "keep\n", "x" * 201])
def test_a_header_holds_no_path_and_no_control_character(path, field, text):
    with pytest.raises(InputError, match=field):
        load_bytes(path, MAGIC + pack_fields("header", HEADER.model_dump() | {field: text}))


@pytest.mark.parametrize("step", [(0, 0), (4, 5), (255, 255)])
def test_a_step_with_no_frame_or_an_undrawn_delay_is_rejected(path, step):
    chunk = pack_fields("chunk", CHUNK.model_dump() | {"inputs": pack_input(NO_KEYS, *step)})
    with pytest.raises(InputError, match="inputs"):
        load_bytes(path, MAGIC + pack(HEADER) + chunk)


@pytest.mark.parametrize("limit", ["MAX_STEPS", "MAX_FRAMES", "MAX_PARTS", "MAX_BYTES"])
def test_a_movie_over_a_limit_is_rejected(path, monkeypatch, limit):
    monkeypatch.setattr(movie_format, limit, 5)
    with pytest.raises(InputError, match="over the limit"):
        load_bytes(path, pack_movie(Movie(HEADER, [CHUNK] * 6)))


def test_a_later_format_is_rejected_by_number(path):
    with pytest.raises(InputError, match="format 2"):
        load_bytes(path, MAGIC + pack_fields("header", {"version": 2}))


def test_a_tree_of_containers_is_rejected_before_it_fills_memory(path):
    arrays, maps = b"\x90", b"\x80"
    for _ in range(18):
        arrays, maps = b"\x92" + arrays * 2, b"\x82\x00" + maps + b"\x01" + maps
    for data in (arrays, maps, *(msgpack.packb([zlib.crc32(body), body]) for body in (arrays, maps))):
        path.write_bytes(MAGIC + data)
        tracemalloc.start()
        with pytest.raises(InputError):
            Movie.load(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10 << 20


def test_frames_decompress_to_no_more_than_their_steps_need():
    assert CHUNK.model_copy(update={"pictures": zlib.compress(bytes(20 << 20))}).decode_frames().shape == (
        1,
        84,
        84,
    )
    with pytest.raises(InputError, match="damaged"):
        CHUNK.model_copy(update={"pictures": zlib.compress(bytes(100))}).decode_frames()


def test_parts_have_their_documented_tags():
    parts = (HEADER, CHUNK, Result(stages_cleared=0, finished=False))
    bodies = [msgpack.unpackb(msgpack.unpackb(pack(part))[1]) for part in parts]
    assert [list(body) for body in bodies] == [["header"], ["chunk"], ["result"]]
