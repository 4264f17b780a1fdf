"""Replays inputs on an emulator, and verifies or computes their checksums."""

from collections.abc import Iterator

from pyagent.emulator.client import Emulator
from pyagent.emulator.protocol import INPUT, StepResponse
from pyagent.errors import InputError, MsxError
from pyagent.movie import CHUNK_STEPS, Chunk, Header, Movie, Player


class DesyncError(MsxError):
    """A replay's memory differs from the movie's checksum."""


def go_to_movie_start(emulator: Emulator, header: Header, *, trust_state: bool = False) -> StepResponse:
    """Power on, or restore the movie's embedded state.

    An openMSX state names files to read and write (SRAM, disks, a printer log), and openMSX does not
    validate its values. An embedded one is therefore loaded only with `trust_state`.
    """
    if header.rom_sha1 != emulator.rom_sha1:
        raise InputError(
            f"the movie is of {header.game} (SHA-1 {header.rom_sha1[:8]}), but the ROM has SHA-1 "
            f"{emulator.rom_sha1[:8]}. Name the right one with --rom."
        )
    if not header.state:
        return emulator.power_on()
    if not trust_state:
        raise InputError(
            "the movie starts from an embedded openMSX state, which can make openMSX read and write your "
            "files. If you recorded it, or trust who did, add --trust-state."
        )
    return emulator.restore(header.state)


def verify_checksum(emulator: Emulator, header: Header, chunk: Chunk) -> None:
    """Raise DesyncError unless memory matches `chunk`, whose inputs have just been played."""
    status = emulator.get_status()
    if status.checksum == chunk.checksum:
        return
    if header.machine != emulator.machine:
        cause = f"it was recorded on {header.machine}, and this is {emulator.machine}"
    elif header.openmsx != emulator.version:
        cause = f"it was recorded with {header.openmsx}, and this is {emulator.version}"
    else:
        cause = "the ROM, machine and openMSX are the same, so the movie was edited or the system ROMs differ"
    raise DesyncError(f"the replay differs from the movie by frame {status.frames}: {cause}")


def replay(
    emulator: Emulator, movie: Movie, steps: int | None = None, *, trust_state: bool = False
) -> list[Chunk]:
    """Play the first `steps` inputs, or all, and return them as the chunks of a movie that ends there."""
    go_to_movie_start(emulator, movie.header, trust_state=trust_state)
    played_chunks: list[Chunk] = []
    for chunk in movie.chunks:
        if steps is not None and steps < chunk.steps:
            return [
                *played_chunks,
                *play_inputs(emulator, chunk.inputs[: steps * INPUT.itemsize], chunk.player),
            ]
        emulator.step(chunk.inputs)
        verify_checksum(emulator, movie.header, chunk)
        played_chunks.append(chunk)
        steps = None if steps is None else steps - chunk.steps
    return played_chunks


def play_inputs(emulator: Emulator, inputs: bytes, player: Player) -> Iterator[Chunk]:
    """Play `inputs` outside an episode, and yield them as chunks. Their delays must already be drawn."""
    return (chunk for chunk, _ in play_inputs_with_responses(emulator, inputs, player))


def play_inputs_with_responses(
    emulator: Emulator, inputs: bytes, player: Player
) -> Iterator[tuple[Chunk, StepResponse]]:
    """Like `play_inputs`, with the plugin's response to each chunk."""
    size = CHUNK_STEPS * INPUT.itemsize
    for offset in range(0, len(inputs), size):
        response = emulator.step(chunk_inputs := inputs[offset : offset + size])
        yield Chunk(player=player, inputs=chunk_inputs, checksum=emulator.get_status().checksum), response


def run_boot_sequence(emulator: Emulator, seed: int | None = None) -> list[Chunk]:
    """Go from power-on to the start of play, and return the inputs as chunks.

    `seed` draws the start script's random waits, which otherwise take their minimum.
    """
    inputs = emulator.start(seed)
    emulator.power_on()
    return list(play_inputs(emulator, inputs, "title"))
