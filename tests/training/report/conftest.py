import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import pack_input
from pyagent.evaluation.statistics import EpisodeResult, compute_scores
from pyagent.movie import Header, Movie, Result
from pyagent.movies.replay import play_inputs, run_boot_sequence
from training.run.events import EventCode, EventLog

# Every few rows of two healthy runs on Keep: plain PPO, and the default method.
ROWS = Path(__file__).parent / "rows"


@pytest.fixture
def ppo_rows():
    return [json.loads(line) for line in (ROWS / "ppo.jsonl").read_text().splitlines()]


@pytest.fixture
def staged_rows():
    return [json.loads(line) for line in (ROWS / "staged.jsonl").read_text().splitlines()]


def open_event_log(run):
    event_log = EventLog(run, lambda _: None)
    event_log.open()
    return event_log


@pytest.fixture(scope="package")
def finished_run(tmp_path_factory):
    """The route and two episodes all walk right: through stage 0's three rooms, and into stage 1."""
    run = tmp_path_factory.mktemp("run")
    with Emulator.launch(Setup()) as emulator:
        title = run_boot_sequence(emulator)
        right = pack_input(bytes.fromhex(emulator.game.actions[1].keys), 4, 0)
        walk = list(play_inputs(emulator, right * 300, "policy"))
        header = Header.from_emulator(emulator)
    result = Result(stages_cleared=1, finished=False, stage_starts={0: 477, 1: 700})
    route = [chunk.model_copy(update={"player": "explorer"}) for chunk in walk]
    Movie(header, title + route, result).save(run / "route.movie")
    played = EpisodeResult(number=0, first_stage=0, stage=1, reason="stuck", room=1, steps=300, rooms=5)
    episodes = [played, replace(played, number=1)]
    for each in episodes:
        stuck = Result(stages_cleared=1, finished=False, reason="stuck")
        Movie(header, title + walk, stuck).save(run / "evaluation" / each.movie_name)
    (run / "evaluation" / "scores.json").write_text(compute_scores(episodes).model_dump_json())
    (run / "run.json").write_text(json.dumps({"format": 1, "game": "keep", "machine": header.machine}))
    shutil.copy(ROWS / "staged.jsonl", run / "metrics.jsonl")
    events = open_event_log(run)
    events.write(EventCode.RUN_STARTED, "started")
    events.write(EventCode.SEARCH_STALLED, "the search is stuck in stage 0")
    events.write(EventCode.STAGE_REACHED, "reached stage 1")
    events.write(EventCode.SEARCH_STALLED, "the search is stuck in stage 1")
    events.write(EventCode.ROLLBACK, "back to the last checkpoint, since the loss is nan")
    events.write(EventCode.PHASE_EVALUATE, "final evaluation")
    return run


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run, tmp_path / "run")
