"""The search's files: the archive, the map and the route. docs/formats.md gives their layouts."""

import hashlib
import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, NonNegativeInt, StrictBytes, TypeAdapter, ValidationError

from pyagent.errors import InputError, format_validation_error
from pyagent.files import read_limited, write_atomically
from pyagent.movie import Movie
from pyagent.state.cells import Cell
from training.exploration.archive import Archive, ArchiveEntry
from training.exploration.graph import EXIT, TransitionGraph
from training.exploration.strategy import StrategyState
from training.exploration.trajectories import deserialize_nodes, serialize_nodes, validate_inputs
from training.run.directory import LATEST_ROUTE_FILE
from training.serialization import pack, unpack

VERSION = 1
MAX_BYTES = 128 << 20  # also after decompression; all of Keep takes 5 MiB
_Inputs = Annotated[StrictBytes, AfterValidator(validate_inputs)]
_ENTRY_ROW = TypeAdapter(tuple[tuple[int, ...], NonNegativeInt, tuple[int, ...], NonNegativeInt])
_DETAIL_ROW = TypeAdapter(tuple[StrictBytes, _Inputs, NonNegativeInt])
_HIT_INPUTS = TypeAdapter(dict[int, list[_Inputs]])


class SearchCounters(BaseModel):
    """The archive's `counters`; the field names are keys of that format."""

    steps: NonNegativeInt
    title_steps: NonNegativeInt
    strategy: StrategyState
    columns: list[str] | None = None  # the names of a cell's coordinates, then of the resources


class _StageMap(BaseModel):
    cells: list[Sequence[int]]
    distances: list[int | None]
    moves: list[Sequence[int]]

    @property
    def rank(self) -> tuple[bool, int]:
        """Greater is better: a path to the exit, then more cells."""
        return any(distance is not None for distance in self.distances), len(self.cells)


class _MapFile(BaseModel):
    version: int
    game: str
    coordinates: list[str]
    stages: dict[int, _StageMap]


def back_up_file(path: Path) -> None:
    """Copy `path` to NAME.HASH.SUFFIX, so that different contents never overwrite each other."""
    data = path.read_bytes()
    write_atomically(path.with_suffix(f".{hashlib.sha1(data).hexdigest()[:8]}{path.suffix}"), data)


def save_archive(path: Path, archive: Archive, graph: TransitionGraph, counters: SearchCounters) -> None:
    """Store inputs only: an emulator state from an untrusted file would be unsafe to load."""
    entries = [*archive.entries.values(), *archive.entrances.values(), *filter(None, [archive.winner])]
    nodes, indices = serialize_nodes(entry.node for entry in entries)

    def serialize_entry(entry: ArchiveEntry) -> list[Any]:
        return [entry.cell, indices[entry.node], entry.resources, entry.selection_count]

    content = {
        "version": VERSION,
        "trails": nodes,
        "visitors": {key: serialize_entry(entry) for key, entry in archive.entries.items()},
        "entrances": [serialize_entry(entry) for entry in archive.entrances.values()],
        "winner": archive.winner and serialize_entry(archive.winner),
        "levels": [
            [stage, bucket.progress, bucket.selection_count, bucket.counts[: len(bucket.entries)]]
            for stage, buckets in archive.stages.items()
            for bucket in buckets.values()
        ],
        "atlas": graph.state_dict(),
        "counters": counters.model_dump(),
        "details": {
            key: row
            for key, entry in archive.entries.items()
            if any(row := [entry.action_weights, entry.jump_inputs, entry.hit_step])
        },
        "hit_inputs": archive.hit_inputs,
    }
    write_atomically(path, zlib.compress(pack(content), 1))


def load_archive(path: Path, archive: Archive, graph: TransitionGraph) -> SearchCounters:
    """Fill the empty `archive` and `graph` from `path`."""
    data = read_limited(path, "search archive", MAX_BYTES)
    try:
        decompressor = zlib.decompressobj()
        packed = decompressor.decompress(data, MAX_BYTES)
        if not decompressor.eof:
            raise ValueError(f"it is truncated, or unpacks to over {MAX_BYTES >> 20} MiB")
        content = unpack(packed)
        if content["version"] != VERSION:
            raise ValueError(f"it has format {content['version']}, and this openmsx-rl reads {VERSION}")
        nodes = deserialize_nodes(content["trails"])

        def deserialize_entry(row: list[Any]) -> ArchiveEntry:
            cell, node_index, resources, selection_count = _ENTRY_ROW.validate_python(row)
            return ArchiveEntry(Cell(cell), nodes[node_index], resources, selection_count)

        details = content.get("details", {})
        for key, row in content["visitors"].items():
            entry = deserialize_entry(row)
            if key in details:
                entry.action_weights, entry.jump_inputs, entry.hit_step = _DETAIL_ROW.validate_python(
                    details[key]
                )
            archive.add_entry(key, entry, enforce_limit=False)
        archive.hit_inputs = _HIT_INPUTS.validate_python(content.get("hit_inputs", {}))
        for row in content["entrances"]:
            archive.record_entrance(deserialize_entry(row))
        if not (archive.entries and archive.entrances):
            raise ValueError("it has no entries")
        archive.winner = deserialize_entry(content["winner"]) if content["winner"] else None
        for stage, progress, selection_count, counts in content["levels"]:
            bucket = archive.stages[stage][progress]
            bucket.selection_count, bucket.counts[: len(counts)] = int(selection_count), counts
        graph.load_state_dict(content["atlas"])
        return SearchCounters.model_validate(content["counters"])
    except (zlib.error, ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
        cause = format_validation_error(error) if isinstance(error, ValidationError) else error
        raise InputError(f"{path} cannot be read: {cause}. Move it away to start a new search.") from error


def save_map(path: Path, game: str, names: Sequence[str], archive: Archive, graph: TransitionGraph) -> None:
    """Write the graph, keeping each stage that the existing file maps better.

    A file that is unreadable, or describes another game or other coordinates, is backed up instead.
    """
    stages = {
        stage: _build_stage_map(graph, archive.entrances[stage].cell)
        for stage in graph.cells.keys() & archive.entrances.keys()
    }
    if path.exists():
        previous = None
        with suppress(ValidationError):
            previous = _MapFile.model_validate_json(path.read_bytes())
        if previous and (previous.version, previous.game, previous.coordinates) == (VERSION, game, [*names]):
            for stage, stage_map in previous.stages.items():
                if stage not in stages or stage_map.rank > stages[stage].rank:
                    stages[stage] = stage_map
        else:
            back_up_file(path)
    content = _MapFile(version=VERSION, game=game, coordinates=[*names], stages=dict(sorted(stages.items())))
    write_atomically(path, json.dumps(content.model_dump(), separators=(",", ":")).encode())


def _build_stage_map(graph: TransitionGraph, entrance: Cell) -> _StageMap:
    cells, edges = graph.cells[entrance.stage], graph.edges.get(entrance.stage, {})
    keys, to_exit, _ = graph.compute_distances(entrance)
    distances = dict(zip(keys.tolist(), to_exit.tolist(), strict=True))
    indices = {key: index for index, key in enumerate(cells)} | {EXIT: -1}
    return _StageMap(
        cells=[list(cell) for cell in cells.values()],
        distances=[round(distances[key]) if distances[key] < np.inf else None for key in cells],
        moves=[[indices[origin], indices[target], *edge] for (origin, target), edge in edges.items()],
    )


def load_route(path: Path) -> Movie | None:
    """Return None if `path` is missing, unreadable or does not start at power-on."""
    with suppress(InputError):
        if not (movie := Movie.load(path)).header.state:
            return movie
    return None


def get_route_rank(movie: Movie) -> tuple[bool, int]:
    """Greater is better: a finished game, then more stages."""
    return (movie.result.finished, movie.result.stages_cleared) if movie.result else (False, 0)


def save_route(path: Path, movie: Movie, *, force_backup: bool) -> Path:
    """Write `movie` to `path`, or to LATEST_ROUTE_FILE if `path` holds a better route. Return which.

    A replaced file is backed up if it is unreadable or from another set-up, or with `force_backup`.
    """
    previous = load_route(path)
    if previous and get_route_rank(previous) > get_route_rank(movie):
        path = path.with_name(LATEST_ROUTE_FILE)
    elif path.exists() and (force_backup or not previous or previous.header != movie.header):
        back_up_file(path)
    movie.save(path)
    return path
