"""Released checkpoints load into the networks and optimisers, and are saved again unchanged."""

import copy
import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch

from training.algorithms.dagger import Distillation
from training.algorithms.ppo import Ppo
from training.config.learning import DistillationConfig, PpoConfig
from training.models.actor_critic import PixelNetwork
from training.released.teacher import ReleasedTeacher

RELEASED_DIRECTORY = Path(__file__).parents[2] / "released" / "data"


def read_checkpoint(run):
    with tarfile.open(RELEASED_DIRECTORY / f"{run}-run.tar.xz") as archive:
        member = next(each for each in archive if each.name.endswith(".pt"))
        return torch.load(io.BytesIO(archive.extractfile(member).read()), weights_only=True)["parts"]


@pytest.fixture(scope="module")
def staged_checkpoint():
    return read_checkpoint("staged")


def create_network(checkpoint):
    weights = checkpoint["network"]
    action_count, input_size = weights["actor.weight"].shape
    network = PixelNetwork(action_count, hidden_size=input_size - len(weights["features.bias"]))
    if "goals.weight" in weights:
        network.accept_goals()
    return network


def create_distillation(checkpoint, added_coordinates=0):
    config = DistillationConfig(replay_capacity=1)
    coordinate_count = 3 + len(checkpoint["distillation"]["pupil"]["recall.bias"]) // 16 + added_coordinates
    student = create_network(checkpoint)
    return Distillation(student, None, coordinate_count, np.random.default_rng(0), config, (2, 3, 4))


@pytest.fixture
def distillation(staged_checkpoint):
    return create_distillation(staged_checkpoint)


def assert_same_tensors(actual, expected):
    assert expected
    assert list(actual) == list(expected)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_a_released_student_and_its_teachers_load(staged_checkpoint):
    student, teachers = create_network(staged_checkpoint), staged_checkpoint["school"]["teachers"]
    student.load_state_dict(staged_checkpoint["network"])
    assert_same_tensors(student.state_dict(), staged_checkpoint["network"])
    assert student.adaptive_temperature.floor == pytest.approx(1 / 6)
    teacher = ReleasedTeacher(student.action_count, teachers[0])
    assert_same_tensors(teacher.state_dict(), teachers[0])
    assert teacher.step_count == teachers[0]["lessons"] > 0


def test_a_released_distillation_loads(distillation, staged_checkpoint):
    expected = staged_checkpoint["distillation"]
    distillation.load_state_dict(expected)
    actual = distillation.state_dict()
    assert actual.keys() == expected.keys()
    assert actual["updates"] == expected["updates"] > 0
    assert_same_tensors(actual["pupil"], expected["pupil"])
    assert_same_tensors(actual["optimiser"]["state"], expected["optimiser"]["state"])


@pytest.mark.parametrize("added_coordinates", [2, -1])
def test_a_change_of_cell_coordinates_resets_only_the_memory_head(staged_checkpoint, added_coordinates):
    distillation = create_distillation(staged_checkpoint, added_coordinates)
    stored, initial = staged_checkpoint["distillation"], copy.deepcopy(distillation.state_dict())
    distillation.load_state_dict(stored)
    actual = distillation.state_dict()
    head = {name: initial["pupil"][name] for name in ("recall.weight", "recall.bias")}
    assert_same_tensors(actual["pupil"], stored["pupil"] | head)
    head_indices = stored["optimiser"]["param_groups"][0]["params"][-2:]
    moments = {
        index: each for index, each in stored["optimiser"]["state"].items() if index not in head_indices
    }
    assert_same_tensors(actual["optimiser"]["state"], moments)


def test_a_released_ppo_optimizer_loads_and_keeps_the_configured_epsilon():
    checkpoint = read_checkpoint("ppo")
    network = create_network(checkpoint)
    network.load_state_dict(checkpoint["network"])
    optimizer = Ppo(network, PpoConfig(adam_epsilon=1e-4), np.random.default_rng(0)).optimizer
    optimizer.load_state_dict(checkpoint["ppo"])
    assert_same_tensors(optimizer.state_dict()["state"], checkpoint["ppo"]["state"])
    assert optimizer.state_dict()["param_groups"][0]["eps"] == 1e-4


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda state: state.pop("updates"), r"missing keys \['updates'\]"),
        (lambda state: state.update(extra=1), r"unknown keys \['extra'\]"),
        (lambda state: state["pupil"].pop("network.boredom.floor"), "Missing key"),
        (lambda state: state["pupil"].update({"position_head.bias": torch.zeros(48)}), "Unexpected key"),
        (lambda state: state["optimiser"]["state"][0].update(exp_avg=torch.zeros(1)), r"shape \[1\]"),
    ],
)
def test_a_missing_unknown_or_misshapen_entry_is_an_error(distillation, staged_checkpoint, corrupt, message):
    state = copy.deepcopy(staged_checkpoint["distillation"])
    corrupt(state)
    with pytest.raises((RuntimeError, ValueError), match=message):
        distillation.load_state_dict(state)
