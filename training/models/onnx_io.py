"""Export of networks to policy files, and import from them."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper

from pyagent.errors import InputError
from pyagent.policy import METADATA_KEY, Policy, PolicyMetadata
from training.models.actor_critic import ENCODER_SHAPES, PixelNetwork
from training.models.onnx_graph import build_model
from training.models.teacher import Teacher


class Exporter:
    """The same weights, metadata and properties always give the same bytes."""

    def __init__(self, network: PixelNetwork | Teacher) -> None:
        self._network = network
        self.properties: dict[str, str] = {}  # ONNX metadata entries, besides the policy's own
        self._templates: dict[tuple[bool, bool], bytes] = {}  # models without initializers

    def export(self, metadata: PolicyMetadata) -> bytes:
        """Return a policy file of the network's current weights."""
        network = self._network
        variant = network.takes_goals, network.adapts_temperature
        if variant not in self._templates:
            self._templates[variant] = build_model(network).SerializeToString()
        # A new message each time: protobuf frees an overwritten field only with its message.
        model = onnx.load_from_string(self._templates[variant])
        for name, weights in network.state_dict().items():
            model.graph.initializer.add(
                name=name,
                data_type=onnx.TensorProto.FLOAT,
                dims=weights.shape,
                raw_data=weights.cpu().numpy().tobytes(),
            )
        properties = {METADATA_KEY: metadata.model_dump_json(), **dict(sorted(self.properties.items()))}
        onnx.helper.set_model_props(model, properties)
        return bytes(model.SerializeToString(deterministic=True))


def load_weights(path: Path) -> dict[str, torch.Tensor]:
    Policy.load(path)  # checks the file's size and format
    return _read_initializers(path)


def _read_initializers(path: Path) -> dict[str, torch.Tensor]:
    model = onnx.load(path.expanduser(), format="protobuf", load_external_data=False)
    return {each.name: torch.tensor(numpy_helper.to_array(each)) for each in model.graph.initializer}


def load_network(path: Path) -> tuple[PixelNetwork, PolicyMetadata]:
    """Return a network with every weight of a policy file. A missing or unknown weight is an error."""
    metadata = Policy.load(path).metadata
    if metadata.plays_from_state:
        raise InputError(f"{path} plays from game state; expected a pixel policy")
    weights = _read_initializers(path)
    try:
        feature_size = len(weights["features.weight"])
        channels, _, size, _ = weights["convolutions.0.weight"].shape
        encoder = {shape.layers[0][:2]: name for name, shape in ENCODER_SHAPES.items()}[channels, size]
        hidden_size = weights["actor.weight"].shape[1] - feature_size
        network = PixelNetwork(len(metadata.actions), encoder, hidden_size)
        if "goals.weight" in weights:
            network.accept_goals()
        network.load_state_dict(weights)
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold a network that `msxrl train` made: {error}") from error
    return network, metadata
