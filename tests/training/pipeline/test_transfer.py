import shutil
from contextlib import closing

import pytest
import torch

from pyagent.bundled import get_model_path
from pyagent.cli.main import main
from pyagent.cli.train import resolve_settings
from training.models.onnx_io import load_weights
from training.pipeline.context import open_training
from training.pipeline.teacher_student import TeacherStudentTrainer
from training.run.budget import Deadline


@pytest.fixture
def keep_run(tmp_path):
    (run := tmp_path / "keep").mkdir()
    shutil.copy(get_model_path("keep.onnx"), run / "policy.onnx")
    shutil.copy(get_model_path("keep-state.onnx"), run / "state-policy.onnx")
    return run


def test_crypt_starts_from_keeps_weights_without_its_positions(keep_run, tmp_path):
    arguments = ["--game", "crypt", "--transfer", keep_run, "--run", tmp_path / "run", "--workers", 1]
    settings, _ = resolve_settings(list(map(str, arguments)))
    with open_training(settings, Deadline()) as context, closing(context.create_explorer()) as explorer:
        teacher = TeacherStudentTrainer(context, explorer).teacher
        assert (context.metadata.game, context.metadata.steps) == ("crypt", 0)
    expected = load_weights(keep_run / "state-policy.onnx")
    assert expected["position_table"].any()
    expected["position_table"].zero_()
    torch.testing.assert_close(teacher.state_dict(), expected, rtol=0, atol=0)
    torch.testing.assert_close(context.network.state_dict(), load_weights(keep_run / "policy.onnx"))


def test_a_game_with_other_actions_is_refused(keep_run, tmp_path, capsys):
    arguments = ["--rom", "cartridge/catch/catch.rom", "--transfer", keep_run, "--run", tmp_path / "run"]
    assert main(["train", *map(str, arguments)]) == 1
    assert "has the actions NOOP RIGHT" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
