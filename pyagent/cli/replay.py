"""`msxrl replay`."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.cli.arguments import GameOptions, check_output, parse_arguments, print_result
from pyagent.emulator.client import Emulator
from pyagent.emulator.rom import Rom, open_rom
from pyagent.errors import InputError
from pyagent.files import write_atomically
from pyagent.movie import Movie
from pyagent.movies import clips
from pyagent.movies.export import export_omr, record_omr, require_screen, show_omr
from pyagent.movies.origin import find_run_directory, setup_for
from pyagent.movies.spans import Excerpt, Span, SpanDesyncError

_CLIP_ENCODERS = {".mp4": clips.mp4, ".gif": clips.gif}


@dataclass(frozen=True)
class ReplayOptions(GameOptions, Span):
    """Show a movie in a window, or export it. The ROM, game and machine default to the movie's."""

    movie: tyro.conf.Positional[Path]
    """A .movie file."""
    out: Path | None = None
    """Write this .mp4, .gif or .omr (openMSX's own replay) and open no window."""
    speed: float = 1.0
    """A multiple of the normal speed, from 0.1 to 100."""
    scale: int | None = None
    """A multiple of 256x212, from 1 to 4. The default is 2 for a clip, and your own setting for a window."""
    overwrite: bool = False
    """Replace --out if it exists."""
    trust_state: bool = False
    """Load the state of a movie that starts in mid-game. An untrusted one could read and write your files."""
    run: Path | None = None
    """The run that supplies the ROM and the game file. The default is the movie's own run."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(ReplayOptions, "replay", arguments)
    _validate_options(options)
    movie = Movie.load(options.movie)
    if not movie.chunks and not movie.result:
        raise InputError(movie.describe_incomplete())
    setup = setup_for(movie.header, options.setup, find_run_directory(options.movie, options.run))
    assert setup.rom
    rom = open_rom(setup.rom)
    with Emulator.launch(setup) as emulator:
        excerpt = Excerpt(emulator, movie, options, trust_state=options.trust_state)
        if not movie.result:
            print(
                f"warning: {movie.describe_incomplete()} ({excerpt.movie_seconds:.1f} seconds)",
                file=sys.stderr,
            )
        if options.out:
            write_atomically(options.out, _export_excerpt(excerpt, rom, options.out.suffix.lower(), options))
        else:
            try:
                _show_excerpt(excerpt, rom, options)
            except SpanDesyncError as error:
                if 0 <= options.start < error.seconds - 1:
                    print("The replay desyncs, so only the part before that is shown.", file=sys.stderr)
                    span = Span(start=options.start, end=error.seconds)
                    _show_excerpt(
                        Excerpt(emulator, movie, span, trust_state=options.trust_state), rom, options
                    )
                raise
    action = f"Wrote {options.out}:" if options.out else "Replayed"
    status = (
        "of play, and the checksums match"
        if movie.result
        else f"of an incomplete movie, which stops after {excerpt.movie_seconds:.1f} seconds with no result"
    )
    result = {"path": options.out, "seconds": round(excerpt.seconds, 2), "complete": bool(movie.result)}
    print_result(options.json, result, f"{action} {excerpt.seconds:.1f} seconds {status}")
    return 0


def _validate_options(options: ReplayOptions) -> None:
    if not 0.1 <= options.speed <= 100:
        raise InputError(f"expected --speed from 0.1 to 100, got {options.speed}")
    if options.scale not in (None, 1, 2, 3, 4):
        raise InputError(f"expected --scale from 1 to 4, got {options.scale}")
    if not math.isfinite(options.start + (options.end or 0)):
        raise InputError(f"expected --start and --end in seconds, got {options.start} and {options.end}")
    if options.out is None:
        require_screen("Export the movie instead: --out movie.mp4")
        return
    check_output(options.out, [options.movie, options.rom, options.game], overwrite=options.overwrite)
    suffix = options.out.suffix.lower()
    if suffix not in (*_CLIP_ENCODERS, ".omr"):
        raise InputError(f"expected --out to end in .mp4, .gif or .omr, got {options.out}")
    if suffix == ".omr" and (options.speed != 1 or options.scale):
        raise InputError("an .omr has no speed or scale: set those in the openMSX that plays it")


def _export_excerpt(excerpt: Excerpt, rom: Rom, suffix: str, options: ReplayOptions) -> bytes:
    if suffix in _CLIP_ENCODERS:
        return _CLIP_ENCODERS[suffix](excerpt, speed=options.speed, scale=options.scale or 2)
    return export_omr(excerpt, rom, options.openmsx)


def _show_excerpt(excerpt: Excerpt, rom: Rom, options: ReplayOptions) -> None:
    replay = record_omr(excerpt, rom, options.openmsx)
    show_omr(replay, rom, options.openmsx, speed=options.speed, scale=options.scale)
