"""Movies: the keyboard inputs from power-on, with memory checksums. docs/movies.md defines the format."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import msgpack
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, field_validator

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import DRAW_DELAY, INPUT
from pyagent.errors import InputError, format_validation_error
from pyagent.files import write_atomically

MAGIC = b"openmsx-rl movie\n"
VERSION = 1
CHUNK_STEPS = 128  # between checksums: about eight seconds of play
MAX_CHUNK_STEPS = 4096
MAX_STEPS = 5_000_000
MAX_FRAMES = 20_000_000
MAX_PARTS = 100_000
MAX_PART_BYTES = 32 << 20
MAX_BYTES = 2 << 30
FRAME_SHAPE = (84, 84)
_MALFORMED_DATA_ERRORS = (
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    OverflowError,
    msgpack.UnpackException,
)

Player = Literal["title", "wait", "explorer", "policy", "state_policy", "person"]
POLICY_PLAYERS: tuple[Player, ...] = ("policy", "state_policy")
# Untrusted text reaches a terminal and openMSX, so it may hold no control character or path separator.
Name = Annotated[str, Field(pattern=r"^[^\x00-\x1f\x7f-\x9f/\\]*$", max_length=200)]


class Header(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    tag: ClassVar[str] = "header"
    version: int = VERSION
    game: Name
    rom_sha1: Name
    machine: Name
    openmsx: Name
    state: bytes | None = None  # present if the movie starts in mid-game, and then it cannot be verified

    @classmethod
    def from_emulator(cls, emulator: Emulator, state: bytes | None = None) -> Self:
        return cls(
            game=emulator.game.name,
            rom_sha1=emulator.rom_sha1,
            machine=emulator.machine,
            openmsx=emulator.version,
            state=state,
        )


class Chunk(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    tag: ClassVar[str] = "chunk"
    player: Player
    inputs: Annotated[bytes, Field(min_length=1, max_length=MAX_CHUNK_STEPS * INPUT.itemsize)]
    checksum: int  # of memory, after the last input
    pictures: bytes | None = None  # zlib data: the grayscale frame before each input

    @field_validator("inputs")
    @classmethod
    def _validate_inputs(cls, inputs: bytes) -> bytes:
        steps = np.frombuffer(inputs, INPUT)
        if not steps["frames"].all() or (steps["delay"] > steps["frames"]).any():
            raise ValueError("expected steps of at least one frame, with delays within them")
        if (steps["delay"] == DRAW_DELAY).any():
            raise ValueError("expected delays that are already drawn")
        return inputs

    @property
    def steps(self) -> int:
        return len(self.inputs) // INPUT.itemsize

    @property
    def frames(self) -> int:
        return int(np.frombuffer(self.inputs, INPUT)["frames"].sum())

    def split_inputs(self) -> list[bytes]:
        size = INPUT.itemsize
        return [self.inputs[offset : offset + size] for offset in range(0, len(self.inputs), size)]

    def decode_frames(self) -> NDArray[np.uint8]:
        """Return the stored frames, shaped (steps, 84, 84)."""
        shape = (self.steps, *FRAME_SHAPE)
        try:
            data = zlib.decompressobj().decompress(self.pictures or b"", int(np.prod(shape)))
            return np.frombuffer(data, np.uint8).reshape(shape)
        except (zlib.error, ValueError) as error:
            raise InputError(f"the movie's frames are damaged: {error}") from error


class Result(BaseModel):
    """The outcome that the movie claims, which `msxrl verify` checks."""

    model_config = ConfigDict(frozen=True)

    tag: ClassVar[str] = "result"
    stages_cleared: int
    finished: bool
    reason: Name | None = None
    stage_starts: dict[int, NonNegativeInt] = {}  # stage -> how many inputs lead to its start


@dataclass
class Movie:
    header: Header
    chunks: list[Chunk]
    result: Result | None = None  # None if the movie is incomplete

    @property
    def inputs(self) -> bytes:
        return b"".join(chunk.inputs for chunk in self.chunks)

    def describe_incomplete(self) -> str:
        step_count = sum(chunk.steps for chunk in self.chunks)
        return (
            "the movie is incomplete: its file was truncated or its recording crashed, and it stops with no "
            f"result after {step_count:,} steps"
        )

    def save(self, path: Path) -> None:
        parts: list[Header | Chunk | Result] = [
            self.header,
            *self.chunks,
            *([self.result] if self.result else []),
        ]
        write_atomically(path, MAGIC + b"".join(map(pack, parts)))

    @classmethod
    def load(cls, path: Path) -> Self:
        parts = read_parts(path)
        header = next(parts)
        assert isinstance(header, Header)
        movie = cls(header, [])
        for part in parts:
            if isinstance(part, Chunk):
                movie.chunks.append(part)
            elif isinstance(part, Result):
                movie.result = part
        return movie


def pack(part: Header | Chunk | Result) -> bytes:
    """Return `part` as it is stored. A file is MAGIC followed by these."""
    body = msgpack.packb({part.tag: part.model_dump()})
    return bytes(msgpack.packb([zlib.crc32(body), body]))


def read_parts(path: Path) -> Iterator[Header | Chunk | Result]:
    """Yield the header and then the other parts, in bounded memory. A truncated last part is omitted."""
    if not path.is_file():
        raise InputError(f"movie not found: {path}")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES >> 30} GiB for a movie")
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise InputError(f"{path} is not an openmsx-rl movie")
        steps = frames = count = 0
        try:
            for crc, body in msgpack.Unpacker(
                file,
                max_buffer_size=MAX_PART_BYTES,
                max_array_len=2,
                max_map_len=0,
                list_hook=_parse_envelope,
            ):
                part = _unpack_part(crc, body, first=not count)
                count += 1
                if isinstance(part, Chunk):
                    steps, frames = steps + part.steps, frames + part.frames
                _check_limit(steps, MAX_STEPS, "steps")
                _check_limit(frames, MAX_FRAMES, "frames")
                _check_limit(count, MAX_PARTS, "parts")
                yield part
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged after step {steps}: {format_validation_error(error)}"
            ) from error
        except InputError as error:
            raise InputError(f"{path} cannot be read: {error}") from error
        except _MALFORMED_DATA_ERRORS as error:
            raise InputError(f"{path} is damaged after step {steps}: {error}") from error
        if not count:
            raise InputError(f"{path} is damaged: it has no header")


def _check_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(f"it is over the limit of {limit:,} {unit}")


def _parse_envelope(items: list[Any]) -> tuple[int, bytes]:
    """Called on the innermost array first, so nested arrays are rejected before they fill memory."""
    if [type(item) for item in items] != [int, bytes]:
        raise ValueError("expected a CRC and a part")
    return items[0], items[1]


def _unpack_part(crc: int, body: bytes, *, first: bool) -> Header | Chunk | Result:
    if zlib.crc32(body) != crc:
        raise ValueError("a part does not match its CRC")
    map_counter = itertools.count(1)

    def count_map(fields: dict[Any, Any]) -> dict[Any, Any]:
        _check_limit(next(map_counter), 8, "maps in a part")
        return fields

    ((tag, fields),) = msgpack.unpackb(
        body, strict_map_key=False, max_array_len=0, max_map_len=10_000, object_hook=count_map
    ).items()
    if tag not in ((Header.tag,) if first else (Chunk.tag, Result.tag)):
        raise ValueError(f"expected {'a header' if first else 'a chunk or a result'}")
    if not first:
        return Result.model_validate(fields) if tag == Result.tag else Chunk.model_validate(fields)
    if (version := int(fields["version"])) != VERSION:
        raise InputError(f"it has format {version}, and this openmsx-rl reads {VERSION}")
    return Header.model_validate(fields)
