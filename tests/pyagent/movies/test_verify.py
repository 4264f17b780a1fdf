import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import openmsx_plugin
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.movie import Header, Movie, Result
from pyagent.movies import verification
from pyagent.movies.playback import create_frame_source
from pyagent.movies.replay import play_inputs, replay
from pyagent.movies.snapshots import compute_box_crc

STAGE_BOX = (120, 3, 56, 8)
WAIT = pack_input(NO_KEYS, 4, 0)


@pytest.fixture(scope="module")
def stage_1_crc(emulator, keep_movie):
    """The CRC of the words STAGE 1 on Keep's screen."""
    replay(emulator, keep_movie)
    emulator.step(WAIT * 60)
    return compute_box_crc(create_frame_source(emulator, "rgb")(), *STAGE_BOX)


def write_game_file(*lines, shows=()):
    """Keep's game file with these lines added, and with only these (milestone, CRC) as its `shows` lines."""
    text = re.sub(r"(?m)^shows .*", "", (openmsx_plugin.GAMES_DIRECTORY / "keep.tcl").read_text())
    boxes = [" ".join(map(str, ("shows", milestone, *STAGE_BOX, crc))) for milestone, crc in shows]
    Path("keep.tcl").write_text("\n".join([text, *lines, *boxes]))
    return "--game", "keep.tcl"


def get_outcomes(result):
    return [result["checks"][name]["outcome"] for name in ("variables", "picture", "state")]


def replace_claim(movie, **claim):
    return replace(movie, result=movie.result.model_copy(update=claim))


def test_a_true_claim_is_confirmed_three_ways_with_evidence(run_command, keep_movie, stage_1_crc):
    code, result = run_command("verify", keep_movie, *write_game_file(shows=[(1, stage_1_crc)]))
    assert (code, result["verified"], get_outcomes(result)) == (0, True, ["confirmed"] * 3)
    evidence_directory = Path(result["evidence"])
    assert (
        compute_box_crc(np.asarray(Image.open(evidence_directory / "stage-1.png")), *STAGE_BOX) == stage_1_crc
    )
    state = gzip.decompress((evidence_directory / "state.oms").read_bytes())
    assert b"openmsx-serialize" in state and b">/" not in state
    assert json.loads((evidence_directory / "verdict.json").read_text())["moments"]["1"]["stage"] == 1


def test_with_no_shows_line_the_frame_is_saved_unchecked(run_command, keep_movie):
    code, result = run_command("verify", keep_movie, "--evidence", "proof", *write_game_file())
    assert (code, get_outcomes(result)) == (0, ["confirmed", "unchecked", "confirmed"])
    assert np.asarray(Image.open("proof/stage-1.png")).std() > 10


def test_a_wrong_frame_of_an_earlier_stage_fails_by_itself(run_command, keep_movie, stage_1_crc):
    code, result = run_command(
        "verify", keep_movie, *write_game_file(shows=[(0, stage_1_crc), (1, stage_1_crc)])
    )
    assert (code, result["verified"], get_outcomes(result)) == (
        1,
        False,
        ["confirmed", "failed", "confirmed"],
    )


def test_a_state_that_holds_another_game_on_disk_fails_by_itself(
    run_command, keep_movie, emulator, monkeypatch
):
    replay(emulator, keep_movie, 500)
    other = verification._split_state(emulator.clone())[1]
    write = verification.write_atomically
    monkeypatch.setattr(
        verification,
        "write_atomically",
        lambda path, data: write(path, other if path.suffix == ".oms" else data),
    )
    code, result = run_command("verify", keep_movie, *write_game_file())
    assert (code, get_outcomes(result)) == (1, ["confirmed", "unchecked", "failed"])


def test_a_finished_game_is_confirmed_at_its_goal(run_command, keep_movie, stage_1_crc):
    movie = replace_claim(keep_movie, stages_cleared=1, finished=True, reason="goal")
    code, result = run_command(
        "verify", movie, *write_game_file("goal {room == 2}", shows=[("goal", stage_1_crc)])
    )
    assert code == 1 and "has 2 stages" in result["problem"]
    movie = replace_claim(movie, stages_cleared=2)
    code, result = run_command(
        "verify", movie, *write_game_file("goal {stage == 1}", shows=[("goal", stage_1_crc)])
    )
    assert (code, get_outcomes(result)) == (0, ["confirmed"] * 3)


@pytest.mark.parametrize(
    "claim",
    [
        {"stages_cleared": 2},
        {"stages_cleared": 0},
        {"stages_cleared": 2, "finished": True},
        {"reason": "goal"},
        {"stage_starts": {1: 500}},
    ],
)
def test_a_false_claim_fails(run_command, keep_movie, claim):
    code, result = run_command("verify", replace_claim(keep_movie, **claim))
    assert (code, result["verified"], get_outcomes(result)[0]) == (1, False, "failed")


def test_success_that_comes_only_after_the_last_input_is_not_the_movies(run_command, keep_movie, emulator):
    chunks = replay(emulator, keep_movie, sum(chunk.steps for chunk in keep_movie.chunks) - 3)
    code, result = run_command("verify", replace(keep_movie, chunks=chunks))
    assert code == 1 and "but has 0 stages cleared" in result["problem"]


def test_the_attract_demo_does_not_pass_for_play(run_command, emulator, stage_1_crc):
    emulator.power_on()
    chunks = list(play_inputs(emulator, WAIT * 300, "policy"))
    assert compute_box_crc(create_frame_source(emulator, "rgb")(), *STAGE_BOX) == stage_1_crc
    movie = Movie(Header.from_emulator(emulator), chunks, Result(stages_cleared=1, finished=False))
    code, result = run_command("verify", movie, *write_game_file(shows=[(1, stage_1_crc)]))
    assert (code, get_outcomes(result)) == (1, ["failed"] * 3)


def test_edited_inputs_fail(run_command, keep_movie):
    *before, last = keep_movie.chunks
    movie = replace(keep_movie, chunks=[*before, last.model_copy(update={"inputs": last.inputs + WAIT})])
    code, result = run_command("verify", movie)
    assert (code, result["verified"]) == (1, False) and "edited" in result["problem"]


def test_a_damaged_file_fails(run_command, keep_movie):
    keep_movie.save(path := Path("a.movie"))
    path.write_bytes(path.read_bytes().replace(b"policy", b"person"))
    code, result = run_command("verify", None)
    assert (code, result["verified"]) == (1, False) and "damaged" in result["problem"]


@pytest.mark.parametrize(
    ("header", "problem"),
    [
        ({"state": b"never loaded"}, "proves nothing"),
        ({"game": "vampire_killer"}, "not one that the game file"),
        ({"game": "rules.tcl"}, "not installed"),
    ],
)
def test_a_movie_chooses_neither_its_start_nor_its_rules(run_command, keep_movie, header, problem):
    code, result = run_command(
        "verify", replace(keep_movie, header=keep_movie.header.model_copy(update=header))
    )
    assert (code, result["verified"]) == (1, False) and problem in result["problem"]


def test_a_movie_with_no_result_is_not_verified(run_command, keep_movie):
    assert "claims nothing" in run_command("verify", replace(keep_movie, result=None))[1]["problem"]


def test_evidence_goes_only_to_an_empty_directory(run_command, keep_movie):
    assert "not empty" in run_command("verify", keep_movie, "--evidence", ".")[1]


def test_a_runs_game_file_does_not_replace_an_installed_one(run_command, keep_movie):
    _, game_file = write_game_file("goal {stage == 1}")
    Path("run.json").write_text("{}")
    Path("settings.toml").write_text(f'game = "{game_file}"')
    code, result = run_command("verify", replace_claim(keep_movie, stages_cleared=2, finished=True))
    assert code == 1 and "but has 1 stage cleared" in result["problem"]
