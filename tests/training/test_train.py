"""`msxrl train`, as a user runs it."""

import filecmp
import json
import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from msxrl_benchmarks.soak.target import is_running
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pyagent.bundled import get_model_path
from pyagent.cli.main import main
from pyagent.errors import EmulatorLost
from pyagent.goals.goal_map import GOAL_MAP_KEY
from pyagent.policy import Policy
from tests.training.runs import (
    SMALL,
    SMALL_STAGED,
    assert_same_weights,
    read_event_codes,
    read_files,
    read_rows,
    run_main,
    start_process,
    wait_until,
)
from training.run.checkpoints import Checkpoints

GOOD_POLICY = get_model_path("keep.onnx")


@pytest.fixture
def start_training():
    """Starts a long run, and returns once it has logged another row."""
    processes = []

    def start(run, *arguments, **options):
        row_count = len(read_rows(run))
        processes.append(start_process("train", "--run", run, "--minutes", 10, *SMALL, *arguments, **options))
        wait_until(lambda: len(read_rows(run)) > row_count or processes[-1].poll() is not None)
        assert processes[-1].poll() is None
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def stop_training(process, run, signal_number=signal.SIGTERM):
    """Returns the saved steps, which must be all that were logged, whether or not the exit was forced."""
    logged_steps = read_rows(run)[-1]["steps"]
    process.send_signal(signal_number)
    process.communicate(timeout=30)
    assert process.returncode in (0, 130)
    steps = Checkpoints(run).load(pytest.fail)["counters"]["steps"]
    assert steps == read_rows(run)[-1]["steps"] >= logged_steps
    return steps


def test_ppo_logs_its_curves_saves_when_its_terminal_closes_and_resumes_without_a_gap(
    start_training, tmp_path
):
    run = tmp_path / "my rün"
    terminal, stderr = pty.openpty()
    process = start_training(run, "--method", "ppo", "--terminal-on-life-loss", stderr=stderr)
    os.close(stderr)
    os.set_blocking(terminal, False)

    def has_logged_an_episode():
        with pytest.raises(BlockingIOError):  # so that the display does not block on a full terminal
            while True:
                os.read(terminal, 1 << 16)
        return any("episode/rooms" in row for row in read_rows(run))

    wait_until(has_logged_an_episode)
    os.close(terminal)
    first = stop_training(process, run, signal.SIGHUP)
    assert Policy.load(run / "latest.onnx").metadata.steps == first
    second = stop_training(start_training(run), run)
    rows = read_rows(run)
    assert [row["since"] for row in rows] == [0, *(row["steps"] for row in rows[:-1])]
    assert Policy.load(run / "latest.onnx").metadata.steps == second > first
    assert {row["phase"] for row in rows} == {"ppo"}
    assert 0 < max(row["charts/policy_lag"] for row in rows) <= 1
    losses = {
        f"losses/{name}"
        for name in ("policy_loss", "value_loss", "entropy", "approx_kl", "explained_variance")
    }
    others = {
        "charts/hidden_norm",
        "charts/steps_per_second",
        "episode/rooms",
        "rewards/key",
        "reasons/death",
    }
    assert losses | others <= set(EventAccumulator(str(run / "tensorboard")).Reload().Tags()["scalars"])


def test_a_run_from_init_survives_a_lost_worker_and_kill_9_with_its_weights_and_step_count(
    start_training, tmp_path, capsys, short_closing
):
    run, inherited_steps = tmp_path / "run", Policy.load(GOOD_POLICY).metadata.steps
    process = psutil.Process(start_training(run, "--method", "ppo", "--init", GOOD_POLICY).pid)
    process.children()[0].kill()
    wait_until(lambda: "worker_replaced" in read_event_codes(run))
    row_count = len(read_rows(run))
    wait_until(lambda: len(read_rows(run)) > row_count + 1)
    descendants = process.children(recursive=True)
    assert sum("openmsx" in each.name() for each in descendants) == 4
    process.kill()
    wait_until(lambda: not any(map(is_running, descendants)), timeout=10)
    assert (run / "policy.onnx").read_bytes() == GOOD_POLICY.read_bytes()

    result = run_main(capsys, "train", "--run", run, "--steps", 256, *short_closing)
    assert Policy.load(run / "latest.onnx").metadata.steps == inherited_steps + result["steps"]
    assert_same_weights(run / "latest.onnx", GOOD_POLICY, tolerance=0.2)


def test_the_default_method_explores_teaches_and_distils_a_policy_that_clears_stage_0(
    tmp_path, capsys, short_closing
):
    run = tmp_path / "run"
    arguments = [
        "--run",
        run,
        "--steps",
        26_000,
        "--last-stage",
        0,
        "--schedule.consolidation-fraction",
        0.15,
    ]
    arguments += ["--curriculum.starts.states-per-stage", 60]
    run_main(capsys, "train", *arguments, *SMALL, *short_closing, "--distillation.replay-capacity", 1000)
    rows = read_rows(run)
    assert list(dict.fromkeys(row["phase"] for row in rows)) == ["explore", "teach", "distil"]
    # Random play nearly always clears stage 0 too, so success alone does not show that anything was learnt.
    losses = [row["losses/distillation"] for row in rows if "losses/distillation" in row]
    assert losses[-1] < losses[0]
    scores = run_main(
        capsys, "eval", run / "policy.onnx", "--stage", 0, "--episodes", 8, "--movies", tmp_path / "movies"
    )
    assert scores["success_rate"] >= 0.75
    assert (scores["mean_steps"] < 400, scores["plays_from"]) == (True, "pixels")
    scores = run_main(
        capsys,
        "eval",
        run / "state-policy.onnx",
        "--stage",
        0,
        "--episodes",
        2,
        "--movies",
        tmp_path / "state",
    )
    assert (scores["mean_steps"] < 400, scores["plays_from"]) == (True, "game_state")


def test_a_student_that_has_forgotten_does_not_replace_its_init_policy(tmp_path, capsys, short_closing):
    arguments = [
        "--init",
        GOOD_POLICY,
        "--run",
        tmp_path,
        "--steps",
        9000,
        *SMALL,
        *SMALL_STAGED,
        *short_closing,
    ]
    arguments += [
        "--validation.max-steps",
        1500,  # past stage 1, since even a constant action can clear stage 0
        "--distillation.learning-rate",
        0.1,
        "--schedule.consolidation-fraction",
        0.08,
    ]
    run_main(capsys, "train", *arguments)
    assert any("losses/distillation" in row for row in read_rows(tmp_path))
    with pytest.raises(AssertionError, match="not equal"):
        assert_same_weights(tmp_path / "latest.onnx", GOOD_POLICY)
    assert "policy_compared" in read_event_codes(tmp_path)
    assert filecmp.cmp(tmp_path / "policy.onnx", GOOD_POLICY, shallow=False)


def test_a_step_budget_reproduces_the_policy_and_the_route_on_a_slower_machine(tmp_path):
    """The second run gets one core, which the first also uses, and saves every 3 seconds."""
    arguments = ["train", "--steps", 9000, "--goals", *SMALL, *SMALL_STAGED]
    arguments += ["--schedule.consolidation-fraction", 0.08]
    arguments += ["--validation.episode-count", 2, "--validation.max-steps", 50]
    script = "import sys, training.train as train, training.trainer as trainer, pyagent.cli.main as cli\n"
    script += "train._evaluate_policy, train._MAX_REPORT_SECONDS = lambda *_: None, 0\n"
    slow = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    slow += "trainer.SAVE_INTERVAL_SECONDS = 3\n"
    processes = [
        subprocess.Popen(
            [
                sys.executable,
                "-c",
                f"{script}{extra}sys.exit(cli.main())",
                *map(str, arguments),
                "--run",
                tmp_path / name,
            ]
        )
        for name, extra in (("fast", ""), ("slow", slow))
    ]
    assert [process.wait(500) for process in processes] == [0, 0]
    assert {row["phase"] for row in read_rows(tmp_path / "fast")} == {"explore", "teach", "distil"}
    for name in ("policy.onnx", "latest.onnx", "state-policy.onnx", "route.movie"):
        assert (tmp_path / "fast" / name).read_bytes() == (tmp_path / "slow" / name).read_bytes()
    (stage_map,) = json.loads(Policy.load(tmp_path / "fast" / "latest.onnx").properties[GOAL_MAP_KEY])[
        "stages"
    ].values()
    goals = [way["goal"] for way in stage_map["ways"]]
    assert (goals[0], goals[-1]) == (["exit", 0], ["room", 2])


def test_a_run_whose_checkpoints_are_deleted_keeps_its_weights_and_curves(tmp_path, capsys, short_closing):
    arguments = [
        "train",
        "--run",
        tmp_path / "run",
        "--method",
        "ppo",
        "--steps",
        256,
        *SMALL,
        *short_closing,
    ]
    run_main(capsys, *arguments, "--seed", 1)
    rows = read_rows(tmp_path / "run")
    shutil.copy(tmp_path / "run" / "latest.onnx", tmp_path / "before.onnx")
    shutil.rmtree(tmp_path / "run" / "checkpoints")
    assert run_main(capsys, *arguments, "--seed", 2)["steps"] == 512
    assert read_rows(tmp_path / "run")[: len(rows)] == rows
    assert "checkpoint_missing" in read_event_codes(tmp_path / "run")
    for name in ("policy.onnx", "latest.onnx"):
        assert_same_weights(tmp_path / "run" / name, tmp_path / "before.onnx", tolerance=0.02)


def test_a_rom_with_no_game_file_trains_within_its_minutes_and_is_told_that_only_novelty_pays(
    tmp_path, capsys
):
    result = run_main(
        capsys, "train", "--rom", "cartridge/catch/catch.rom", "--run", tmp_path, "--minutes", 0.6, *SMALL
    )
    assert Policy.load(Path(result["policy"])).metadata.steps == result["steps"] > 0
    assert "novelty_only" in read_event_codes(tmp_path)
    assert result["scores"]["episodes"] > 0


def test_an_evaluation_that_will_not_start_costs_neither_the_policy_nor_the_report(
    tmp_path, monkeypatch, capsys
):
    def raise_lost(*_):
        raise EmulatorLost("it crashed")

    monkeypatch.setattr("training.train.Evaluation", raise_lost)
    monkeypatch.setattr("training.train._MAX_REPORT_SECONDS", 0)
    result = run_main(capsys, "train", "--run", tmp_path, "--method", "ppo", "--steps", 1, *SMALL)
    assert result["scores"] is None
    assert Policy.load(Path(result["policy"])).metadata.game == "keep"
    assert "would not start: it crashed" in Path(result["report"]).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--rom", "absent.rom"], "ROM not found"),
        (["train", "--openmsx", "absent"], "openMSX was not found"),
        (["train", "--machine", "ZX81"], 'no machine "ZX81"'),
        (["train", "--goals", "--rom", "cartridge/catch/catch.rom"], "--goals needs"),
        (["train", "--init", "README.md"], "not an ONNX model"),
        (["train", "--rewards", "gold", "1"], "unknown reward 'gold'"),
        (["train", "--method", "ppo", "--stage", "7"], "0 to 6"),
        (["explore", "--demonstrations", "README.md"], "not an openmsx-rl movie"),
        (["explore", "--rom", "cartridge/catch/catch.rom"], "position"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_run_behind(arguments, message, tmp_path, capsys):
    assert main([*arguments, "--run", str(tmp_path / "run")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["map.json", "archive.bin", "report.html", "run.json", "lock"])
def test_explore_does_not_overwrite_a_file_of_the_user(name, tmp_path, capsys):
    (tmp_path / name).write_text('{"mine": 1}')
    files = read_files(tmp_path)
    assert main(["explore", "--run", str(tmp_path), "--steps", "1"]) == 1
    assert f"would overwrite its {name}" in capsys.readouterr().err
    assert read_files(tmp_path) == files
    assert (tmp_path / name).read_text() == '{"mine": 1}'
