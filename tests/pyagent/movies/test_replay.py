import gzip
import io
import os
import random
import subprocess
import sys
import time
import zlib
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageGrab, ImageSequence

import openmsx_plugin
from pyagent.cli.main import main
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.process import find_openmsx
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.movie import Header, Movie
from pyagent.movies import clips, export
from pyagent.movies.origin import setup_for
from pyagent.movies.playback import create_frame_source
from pyagent.movies.replay import play_inputs, replay, run_boot_sequence
from pyagent.movies.spans import Excerpt, Span

PLAYBACK_SCRIPT = """
set renderer none
set throttle off
after realtime 0 {
    reverse loadreplay -goto end a.omr
    set file [open ram wb]
    puts -nonewline $file [debug read_block memory 0xC000 0x4000]
    close $file
    exit
}
"""


@pytest.fixture(scope="module")
def timing_sensitive_movie(emulator):
    """Play that ends differently without the read of video memory that the plugin makes at each step."""
    choose_keys = random.Random(3).choice
    keys = [bytes.fromhex(emulator.game.actions[action].keys) for action in (1, 1, 1, 5, 6, 8)]
    inputs = b"".join(pack_input(choose_keys(keys), 2, 0) * 4 for _ in range(250))
    return Movie(
        Header.from_emulator(emulator),
        [*run_boot_sequence(emulator), *play_inputs(emulator, inputs, "policy")],
    )


def edit_movie(movie, **header):
    """Return `movie` with no key held in its second-last chunk."""
    *before, chunk, last = movie.chunks
    idle_chunk = chunk.model_copy(update={"inputs": pack_input(NO_KEYS, 4, 0) * chunk.steps})
    return replace(movie, header=movie.header.model_copy(update=header), chunks=[*before, idle_chunk, last])


def test_a_gif_has_the_span_speed_scale_and_pixels_of_the_game(run_command, keep_movie, emulator):
    code, _ = run_command(
        "replay", keep_movie, "--out", "a.gif", "--start", 9, "--end", 13, "--speed", 2, "--scale", 3
    )
    assert code == 0
    with Image.open("a.gif") as gif:
        assert gif.size == (768, 636)
        assert sum(frame.info["duration"] for frame in ImageSequence.Iterator(gif)) == pytest.approx(
            2000, abs=80
        )
        last = np.asarray(gif.convert("RGB"))
    frames = np.cumsum([packed[11] for chunk in keep_movie.chunks for packed in chunk.split_inputs()])
    replay(emulator, keep_movie, int((frames <= 13 * 60).sum()))
    assert np.array_equal(last[::3, ::3], create_frame_source(emulator, "rgb")())


def test_an_mp4_of_the_last_seconds_moves_and_lasts_as_long(keep_movie, emulator):
    data = clips.mp4(Excerpt(emulator, keep_movie, Span(start=-5)), scale=1)
    with av.open(io.BytesIO(data)) as container:
        frames = list(container.decode(video=0))
    assert (frames[0].width, frames[0].height) == (256, 212)
    assert frames[-1].time == pytest.approx(5, abs=0.1)
    first, later = (frames[index].to_ndarray(format="rgb24").astype(int) for index in (0, 20))
    assert np.abs(first - later).max() > 100


def test_a_game_captured_through_the_renderer_is_exported_where_supported(run_command, keep_movie, emulator):
    text = (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text()
    Path("drawn.tcl").write_text(text + "picture -capture renderer")
    options = ("--game", "drawn.tcl", "--out", "a.gif", "--start", 9, "--end", 9.2)
    code, output = run_command("replay", keep_movie, *options)
    if not emulator.version.startswith(("openMSX 18", "openMSX 19")):
        assert code == 1 and "only openMSX 18 and 19" in output
        return
    assert code == 0
    with Image.open("a.gif") as gif:
        assert np.asarray(gif.convert("L")).std() > 10


def test_a_gif_that_would_fill_memory_is_refused(run_command, keep_movie, monkeypatch):
    monkeypatch.setattr(clips, "MAX_GIF_PIXELS", 1_000_000)
    code, error = run_command("replay", keep_movie, "--out", "a.gif")
    assert code == 1 and "shorter span" in error


@pytest.mark.parametrize(("start", "cache"), [(0, "alice/.cache"), (10, "scratch/alice")])
def test_the_omr_is_anonymous_and_plays_without_the_plugin(
    run_command, timing_sensitive_movie, tmp_path, monkeypatch, start, cache
):
    monkeypatch.setenv("HOME", str(tmp_path / "alice"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / cache))
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path / "alice" / ".openMSX"))
    assert run_command("replay", timing_sensitive_movie, "--out", "a.omr", "--start", start)[0] == 0
    xml = gzip.decompress(Path("a.omr").read_bytes())
    assert b"/alice/" not in xml and bytes(tmp_path) not in xml
    Path("play.tcl").write_text(PLAYBACK_SCRIPT)
    environment = os.environ | {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    subprocess.run([find_openmsx(), "-script", "play.tcl"], env=environment, check=True, timeout=60)
    assert zlib.crc32(Path("ram").read_bytes()) == timing_sensitive_movie.chunks[-1].checksum


def test_the_omr_is_recorded_without_vram_writes_if_they_change_the_game(
    run_command, keep_movie, monkeypatch
):
    """Simulates an openMSX whose debug reads take no access slot."""
    record, attempts = export._record_and_play_back, []

    def record_with_desync(*arguments, imitate_reads):
        attempts.append(imitate_reads)
        return (b"", None) if imitate_reads else record(*arguments, imitate_reads=False)

    monkeypatch.setattr(export, "_record_and_play_back", record_with_desync)
    assert run_command("replay", keep_movie, "--out", "a.omr", "--end", 1)[0] == 0
    assert attempts == [True, False]
    assert b"physical VRAM} 0" not in gzip.decompress(Path("a.omr").read_bytes())


def test_a_truncated_movie_is_exported_as_incomplete(run_command, keep_movie, capsys):
    keep_movie.save(path := Path("a.movie"))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    step_count = sum(chunk.steps for chunk in Movie.load(path).chunks)
    assert main(["replay", "a.movie", "--out", "a.gif", "--start", "-0.2"]) == 0
    output, warning = capsys.readouterr()
    assert "incomplete movie, which stops after" in output and "checksums match" not in output
    assert f"no result after {step_count} steps" in warning
    assert run_command("replay", None, "--out", "b.gif", "--end", 0.1)[1]["complete"] is False


def test_a_window_shows_the_game_and_closes_at_the_end(keep_movie, emulator, tmp_path):
    keep_movie.save(tmp_path / "a.movie")
    command = [sys.executable, "-c", "import sys, pyagent.cli.main as m; sys.exit(m.main())"]
    command += ["replay", str(tmp_path / "a.movie"), "--start", "9", "--end", "10.5", "--scale", "2"]
    xvfb = ["Xvfb", "-displayfd", "1", "-screen", "0", "640x480x24", "-noreset"]
    with subprocess.Popen(xvfb, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            display = f":{server.stdout.readline().strip()}"
            player = subprocess.Popen(
                command, env=os.environ | {"DISPLAY": display, "SDL_AUDIODRIVER": "dummy"}
            )
            screenshots, deadline = [], time.monotonic() + 60
            while player.poll() is None and time.monotonic() < deadline:
                screenshots.append(ImageGrab.grab(xdisplay=display).convert("L").resize((280, 240)))
                time.sleep(0.3)
            player.kill()
        finally:
            server.terminate()
    assert player.wait() == 0
    for _ in Excerpt(emulator, keep_movie, Span(start=9, end=10.5)).play(stepwise=False):
        expected = np.asarray(Image.fromarray(create_frame_source(emulator, "rgb")()).convert("L")).ravel()
    # By default openMSX stretches the middle 280 columns over the window.
    shown = [np.asarray(screen)[14:226, 12:268].ravel() for screen in screenshots]
    assert max(np.corrcoef(pixels, expected)[0, 1] for pixels in shown if pixels.std()) > 0.8


@pytest.mark.parametrize(
    ("header", "options", "cause"),
    [
        ({}, [], "was edited"),
        ({"openmsx": "openMSX 99"}, [], "recorded with openMSX 99"),
        ({}, ["--machine", "C-BIOS_MSX2"], "recorded on C-BIOS_MSX2_JP"),
        ({"rom_sha1": "f" * 40}, [], "SHA-1 ffffffff"),
    ],
)
def test_a_desync_stops_with_its_likely_cause_and_writes_nothing(
    run_command, keep_movie, header, options, cause
):
    code, error = run_command("replay", edit_movie(keep_movie, **header), "--out", "a.omr", *options)
    assert code == 1 and cause in error
    assert list(Path().iterdir()) == [Path("a.movie")]


def test_a_desync_is_found_at_the_first_checksum_even_beyond_the_span(run_command, keep_movie):
    frame = sum(chunk.frames for chunk in keep_movie.chunks[:-1])
    _, error = run_command("replay", edit_movie(keep_movie), "--out", "a.omr", "--end", frame / 60 - 1)
    assert f"by frame {frame}:" in error


def test_the_machine_defaults_to_the_movies(run_command, keep_movie):
    movie = replace(keep_movie, header=keep_movie.header.model_copy(update={"machine": "[exit]"}))
    code, error = run_command("replay", movie, "--out", "a.gif")
    assert code == 1 and 'no machine "[exit]"' in error


def test_a_header_names_only_an_installed_game_and_never_a_file(keep_movie, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules.tcl").write_text("format 1")
    header = keep_movie.header.model_copy(update={"game": "rules.tcl"})
    with Emulator.launch(setup_for(header, Setup())) as emulator:
        assert emulator.game.name == "keep"
    assert setup_for(header, Setup(game="rules.tcl")).game == "rules.tcl"


def test_an_embedded_state_is_loaded_only_when_trusted(run_command, keep_movie, emulator):
    replay(emulator, keep_movie)
    header = Header.from_emulator(emulator, emulator.clone())
    movie = Movie(header, list(play_inputs(emulator, pack_input(NO_KEYS, 4, 0) * 15, "policy")))
    code, error = run_command("replay", movie, "--out", "a.omr")
    assert code == 1 and "--trust-state" in error
    assert run_command("replay", movie, "--out", "a.omr", "--trust-state") == (
        0,
        {"path": "a.omr", "seconds": 1, "complete": False},
    )


def test_an_input_is_never_overwritten_and_another_file_only_when_asked(run_command, keep_movie):
    keep_movie.save(Path("a.movie"))
    before = Path("a.movie").read_bytes()
    os.link("a.movie", "link.gif")
    Path("old.gif").write_text("old")
    assert "is an input" in run_command("replay", None, "--out", "link.gif", "--overwrite")[1]
    assert "--overwrite" in run_command("replay", None, "--out", "old.gif")[1]
    assert run_command("replay", None, "--out", "old.gif", "--overwrite", "--end", 0.1)[0] == 0
    assert Path("a.movie").read_bytes() == before and Path("old.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "a.avi"], ".mp4, .gif or .omr"),
        (["--out", "a.gif", "--speed", 0], "speed"),
        (["--out", "a.gif", "--start", "nan"], "in seconds"),
        (["--out", "a.gif", "--start", 999], "seconds long"),
        (["--out", "a.omr", "--scale", 2], "no speed or scale"),
    ],
)
def test_a_wrong_option_is_explained(run_command, keep_movie, options, message):
    code, error = run_command("replay", keep_movie, *options)
    assert code == 1 and message in error
