import copy

import onnx
import psutil
import pytest
import torch

from pyagent.errors import InputError
from pyagent.policy import METADATA_KEY, Policy
from tests.training.toy_envs import create_metadata
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import Exporter, load_network

METADATA = create_metadata(3)


@pytest.fixture
def model():
    return onnx.load_from_string(Exporter(PixelNetwork(3)).export(METADATA))


def test_repeated_exports_do_not_leak_memory():
    exporter = Exporter(PixelNetwork(3))
    size = len(exporter.export(METADATA))
    initial_rss = psutil.Process().memory_info().rss
    for _ in range(200):
        exporter.export(METADATA)
    assert psutil.Process().memory_info().rss - initial_rss < 20 * size


def test_an_export_does_not_depend_on_the_exporters_history():
    network = PixelNetwork(3)
    used = Exporter(network)
    used.export(METADATA)
    network.accept_goals()
    network.set_max_temperature(6)
    network.actor.bias.data += 1
    fresh = Exporter(copy.deepcopy(network))
    used.properties, fresh.properties = {"a": "1", "b": "2"}, {"b": "2", "a": "1"}
    assert used.export(METADATA) == fresh.export(METADATA)


def test_the_nature_encoder_has_3136_features():
    assert PixelNetwork(11, "nature").features.in_features == 3136


@pytest.mark.parametrize(("encoder", "hidden_size"), [("nature", 16), ("small", 0), ("patch", 8)])
def test_every_weight_survives_export_and_import(tmp_path, encoder, hidden_size):
    network = PixelNetwork(3, encoder, hidden_size)
    path = tmp_path / "policy.onnx"
    path.write_bytes(Exporter(network).export(METADATA))
    loaded, metadata = load_network(path)
    assert metadata == METADATA
    torch.testing.assert_close(loaded.state_dict(), network.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["extra.weight", "adaptive_temperature.floor"])
def test_a_policy_with_an_unknown_weight_is_not_imported(model, tmp_path, name):
    model.graph.initializer.append(onnx.helper.make_tensor(name, onnx.TensorProto.FLOAT, [], [1.0]))
    onnx.save(model, tmp_path / "policy.onnx")
    with pytest.raises(InputError, match="Unexpected key"):
        load_network(tmp_path / "policy.onnx")


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({}, "not an openmsx-rl policy"),
        ({METADATA_KEY: '{"version": 2}'}, "format 2|version 2"),
        ({METADATA_KEY: "{"}, "Invalid JSON"),
    ],
)
def test_a_model_without_valid_metadata_is_rejected(model, properties, message):
    onnx.helper.set_model_props(model, properties)
    with pytest.raises(InputError, match=message):
        Policy(model.SerializeToString())


def test_a_policy_with_an_oversized_state_is_rejected():
    model = onnx.load_from_string(Exporter(PixelNetwork(3, hidden_size=0)).export(METADATA))
    state = next(each for each in model.graph.input if each.name == "state")
    state.type.tensor_type.shape.dim[1].dim_value = 10**9
    with pytest.raises(InputError, match="state of shape"):
        Policy(model.SerializeToString())


def test_a_policy_with_external_weights_is_rejected(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(model, "policy.onnx", save_as_external_data=True, location="private.bin")
    with pytest.raises(InputError, match="not an ONNX model that can be run"):
        Policy.load(tmp_path / "policy.onnx")
