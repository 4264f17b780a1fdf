"""Released run directories resume, with every part of their checkpoints."""

import json
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
import torch

from openmsx_plugin import KEEP_ROM
from pyagent.cli.main import main
from pyagent.cli.train import resolve_settings
from pyagent.movie import Movie
from pyagent.policy import Policy
from tests.training.runs import SMALL, SMALL_STAGED, assert_same_weights, read_files, read_rows, run_main
from training.pipeline.context import open_training
from training.pipeline.staged import StagedPipeline
from training.run.budget import Deadline
from training.run.checkpoints import Checkpoints
from training.run.events import Event

DATA = Path(__file__).parent / "data"


def extract_run(name, directory):
    with tarfile.open(DATA / f"{name}-run.tar.xz") as archive:
        archive.extractall(directory)
    return directory / name


@pytest.fixture
def staged_run(tmp_path):
    return extract_run("staged", tmp_path)


@pytest.fixture
def ppo_run(tmp_path):
    return extract_run("ppo", tmp_path)


def load_parts(run):
    return Checkpoints(run).load(pytest.fail)


@pytest.mark.usefixtures("released_timing")
def test_a_staged_checkpoint_is_loaded_whole_and_migrated(staged_run):
    expected = load_parts(staged_run)
    settings, _ = resolve_settings(["--run", str(staged_run), *SMALL])
    with open_training(settings, Deadline()) as context, closing(context.create_explorer()) as explorer:
        StagedPipeline(context, explorer)
        context.begin()
        assert explorer.stages_cleared == 1
    actual = load_parts(staged_run)
    for parts, teachers in ((actual, "released_teachers"), (expected, "teachers")):
        parts["tensors"] = [parts["network"], parts["school"][teachers], parts["distillation"].pop("pupil")]
        parts["tensors"].append(parts["distillation"].pop("optimiser")["state"])
    torch.testing.assert_close(actual["tensors"], expected["tensors"], rtol=0, atol=0)
    assert (actual["school"]["goals"], actual["distillation"]) == (
        expected["school"]["goals"],
        expected["distillation"],
    )
    assert {
        stage: [each[role]["sections"] for role in ("released", "student")]
        for stage, each in actual["school"]["statistics"].items()
    } == expected["school"]["standings"]
    assert actual["schedule"] == {"under_way": None, "expanding": []}
    assert actual["counters"]["steps"] == expected["counters"]["steps"]


@pytest.mark.usefixtures("released_timing")
def test_a_staged_run_resumes_with_its_teacher_and_student(staged_run, capsys, short_closing):
    rows, route = read_rows(staged_run), Movie.load(staged_run / "route.movie").result
    arguments = ["--run", staged_run, "--steps", 1200, "--schedule.consolidation-fraction", 0.5]
    result = run_main(capsys, "train", *arguments, *SMALL, *SMALL_STAGED, *short_closing)
    new_rows = read_rows(staged_run)[len(rows) :]
    assert read_rows(staged_run)[: len(rows)] == rows
    assert (new_rows[0]["since"], new_rows[-1]["steps"]) == (rows[-1]["steps"], result["steps"])
    # A student or a teacher with other weights would be far from the other.
    assert 0 < new_rows[-1]["losses/distillation"] < 0.3
    assert Movie.load(staged_run / "route.movie").result.stages_cleared >= route.stages_cleared == 1
    assert Policy.load(staged_run / "latest.onnx").takes_goals
    assert list(load_parts(staged_run)["school"]["released_teachers"]) == [0]


@pytest.mark.usefixtures("released_timing")
def test_a_staged_run_resumes_with_one_more_cell_coordinate(staged_run, tmp_path):
    source = KEEP_ROM.with_suffix(".tcl").read_text()
    (game := tmp_path / "keep.tcl").write_text(source.replace("\nplace {", "\nderive zero {0}\nplace {zero "))
    expected = load_parts(staged_run)
    settings, _ = resolve_settings(["--run", str(staged_run), "--game", str(game), *SMALL])
    with open_training(settings, Deadline()) as context, closing(context.create_explorer()) as explorer:
        StagedPipeline(context, explorer)
        context.begin()
        assert explorer.stages_cleared == 1
    actual = load_parts(staged_run)
    torch.testing.assert_close(actual["network"], expected["network"], rtol=0, atol=0)
    sizes = [len(parts["distillation"]["pupil"]["recall.bias"]) for parts in (actual, expected)]
    assert sizes[0] == sizes[1] + settings.distillation.auxiliary_class_count


@pytest.mark.parametrize(("source", "expected_version"), [("run", 1), ("init", 1), ("none", 2)])
def test_released_weights_keep_their_observation_and_new_ones_get_the_latest(
    ppo_run, tmp_path, source, expected_version
):
    arguments = [
        "--run",
        str(ppo_run if source == "run" else tmp_path / "new"),
        "--game",
        str(DATA / "keep.tcl"),
    ]
    if source == "init":
        arguments += ["--init", str(DATA / "keep.onnx")]
    with open_training(resolve_settings([*arguments, *SMALL])[0], Deadline()) as context:
        assert context.metadata.observation_version == expected_version
        assert context.build_env_config().observation_version == expected_version


def test_a_ppo_run_resumes_with_its_settings_weights_and_optimizer(ppo_run, tmp_path, capsys, short_closing):
    before = load_parts(ppo_run)
    (tmp_path / "before.onnx").write_bytes((ppo_run / "policy.onnx").read_bytes())
    result = run_main(capsys, "train", "--run", ppo_run, "--steps", 256, *SMALL, *short_closing)
    assert result["steps"] == before["counters"]["steps"] + 256
    assert load_parts(ppo_run)["ppo"]["state"][0]["step"] == before["ppo"]["state"][0]["step"] + 8
    assert_same_weights(ppo_run / "latest.onnx", tmp_path / "before.onnx", tolerance=0.01)
    settings, _ = resolve_settings(["--run", str(ppo_run)])
    assert (settings.method, settings.memory, settings.rewards) == ("ppo", 0, {"death": -2})
    assert settings.ppo.learning_rate == 3e-4


def test_the_settings_of_a_run_work_as_a_config_file(staged_run):
    settings, _ = resolve_settings(["--config", str(staged_run / "settings.toml")])
    assert (settings.minutes, settings.last_stage, settings.goals, settings.memory) == (2.2, 1, True, 8)


def test_every_released_event_gets_its_code(staged_run):
    codes = [Event.model_validate(event).code for event in read_rows(staged_run, "events.jsonl")]
    assert codes[:6] == [
        "run_started",
        "phase_explore",
        "stage_reached",
        "phase_explore",
        "phase_teach",
        "phase_distil",
    ]
    assert codes[-3:] == ["phase_distil", "phase_evaluate", "run_saved"]


def test_the_report_of_a_run_finds_no_problem(staged_run, capsys):
    assert main(["report", str(staged_run), "--seconds", "0"]) == 0
    assert "cannot be read" not in capsys.readouterr().err
    assert "116,380" in (staged_run / "report.html").read_text(encoding="utf-8")


def assert_fails_without_changes(run, capsys, message, *arguments):
    files = read_files(run)
    assert main([*arguments, "--run", str(run), "--steps", "1", "--workers", "1"]) == 1
    assert message in capsys.readouterr().err
    assert read_files(run) == files


def test_a_command_that_fails_changes_nothing(staged_run, capsys):
    (staged_run / "settings.toml").write_text("memory = 8\ngoals = true")
    (staged_run.parent / "ppo.toml").write_text('method = "ppo"\ngoals = false')
    ppo_on_stage_5 = ["--config", str(staged_run.parent / "ppo.toml"), "--stage", "5"]
    assert_fails_without_changes(staged_run, capsys, "stage 5", "train", *ppo_on_stage_5)
    assert_fails_without_changes(
        staged_run, capsys, "--init none", "train", "--init", str(DATA / "keep.onnx")
    )
    assert_fails_without_changes(
        staged_run, capsys, "not an openmsx-rl movie", "explore", "--demonstrations", "README.md"
    )
    (staged_run / "archive.bin").write_bytes(b"damaged")
    assert_fails_without_changes(staged_run, capsys, "archive.bin", "train", "--seed", "7")


def test_every_stored_identity_key_is_still_checked(ppo_run, capsys):
    identity = json.loads((ppo_run / "run.json").read_text())
    for key in identity.keys() - {"--init"}:
        (ppo_run / "run.json").write_text(json.dumps(identity | {key: "changed"}))
        assert_fails_without_changes(ppo_run, capsys, f"{key} changed, not", "train")


@pytest.mark.parametrize(
    ("name", "removed", "added", "message"),
    [
        ("staged", "school", None, "lacks its part school"),
        ("ppo", "counters", None, "lacks its part counters"),
        ("ppo", "ppo", None, "lacks the parts of its method"),
        ("ppo", None, "extra", "does not know: extra"),
    ],
)
def test_a_missing_or_unknown_checkpoint_part_is_an_error(name, removed, added, message, tmp_path, capsys):
    run = extract_run(name, tmp_path)
    parts = {key: part for key, part in load_parts(run).items() if key != removed}
    Checkpoints(run).save(parts | ({added: {}} if added else {}))
    assert_fails_without_changes(run, capsys, message, "train")
