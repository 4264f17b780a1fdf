"""One step of each network as an ONNX graph.

PyTorch's exporter takes several seconds a network, and training exports after every update.
"""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from torch import nn

from pyagent.movie import FRAME_SHAPE
from pyagent.policy import FRAME_STACK
from pyagent.state import features as state_features
from training.models import temperature
from training.models.actor_critic import GOAL_GAIN, PIXEL_SCALE, PixelNetwork
from training.models.network import LSTM_ROWS, STATE_ROWS
from training.models.stored_names import STORED_NAMES
from training.models.teacher import TERRAIN_OFFSET, TERRAIN_SCALE, VALUE_GAIN, Teacher

_OPSET, _IR_VERSION = 17, 8


class _GraphBuilder:
    """Tensors are referred to by name. A weight's name is its key in the network's state dict."""

    def __init__(self) -> None:
        self.graph = helper.make_graph([], "policy", [], [])

    def add_input(self, name: str, element_type: int, *shape: int) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, element_type, ["batch", *shape]))
        return name

    def add_output(self, name: str, source: str, *shape: int) -> None:
        self.graph.node.append(helper.make_node("Identity", [source], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]))

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"/{operator}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_split(self, source: str, *sizes: int) -> list[str]:
        """Split along axis 1."""
        inputs = [source, self.add_integers(sizes)]
        outputs = [f"/Split_{len(self.graph.node)}_{index}" for index in range(len(sizes))]
        self.graph.node.append(helper.make_node("Split", inputs, outputs, axis=1))
        return outputs

    # Constants are nodes, because `load_network` takes every initializer for a weight.
    def add_floats(self, values: Any) -> str:
        return self.add_node("Constant", value=numpy_helper.from_array(np.array(values, np.float32)))

    def add_integers(self, values: Any) -> str:
        return self.add_node("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def add_linear(self, source: str, layer: str) -> str:
        return self.add_node("Gemm", source, f"{layer}.weight", f"{layer}.bias", transB=1)

    def add_reshape(self, source: str, *shape: int) -> str:
        """`shape` excludes the batch axis."""
        return self.add_node("Reshape", source, self.add_integers([0, *shape]))


def build_model(network: PixelNetwork | Teacher) -> onnx.ModelProto:
    """Return the network's model without initializers. docs/formats.md specifies its inputs and outputs."""
    builder = _GraphBuilder()
    state_shape = STATE_ROWS, network.hidden_size
    if isinstance(network, Teacher):
        builder.add_input("tiles", TensorProto.INT32, network.tile_count)
        builder.add_input("motion", TensorProto.FLOAT, state_features.MOTION_SIZE)
        builder.add_input("terrain", TensorProto.UINT8, state_features.TERRAIN_SIZE)
        logits, value, next_state = *_add_teacher(builder, network), "state"
    else:
        builder.add_input("pictures", TensorProto.UINT8, FRAME_STACK, *FRAME_SHAPE)
        logits, value, next_state = _add_pixel_network(builder, network)
    builder.add_input("previous_action", TensorProto.INT64)
    builder.add_input("state", TensorProto.FLOAT, *state_shape)
    if network.takes_goals:
        builder.add_input("goal", TensorProto.INT64)
    builder.add_output("logits", logits, network.action_count)
    builder.add_output("value", builder.add_reshape(value))
    builder.add_output("next_state", next_state, *state_shape)
    return helper.make_model(
        builder.graph, ir_version=_IR_VERSION, opset_imports=[helper.make_opsetid("", _OPSET)]
    )


def _add_pixel_network(builder: _GraphBuilder, network: PixelNetwork) -> tuple[str, str, str]:
    """Return the logits, the value (batch, 1) and the next state."""
    add, size = builder.add_node, network.hidden_size
    features = _add_encoder(builder, network)
    if not size:
        return builder.add_linear(features, "actor"), builder.add_linear(features, "critic"), "state"
    hidden, cell, running_means = builder.add_split(
        builder.add_reshape("state", STATE_ROWS * size), size, size, (STATE_ROWS - LSTM_ROWS) * size
    )
    hidden, cell = _add_lstm(builder, features, hidden, cell, size)
    features = add("Concat", features, hidden, axis=1)
    # A disabled adaptive temperature has a floor of 1, which is then the scale.
    logit_scale = floor = f"{STORED_NAMES['adaptive_temperature']}.floor"
    if network.adapts_temperature:
        logit_scale, running_means = _add_adaptive_temperature(builder, hidden, running_means, floor, size)
    return (
        add("Mul", builder.add_linear(features, "actor"), logit_scale),
        builder.add_linear(features, "critic"),
        builder.add_reshape(add("Concat", hidden, cell, running_means, axis=1), STATE_ROWS, size),
    )


def _add_encoder(builder: _GraphBuilder, network: PixelNetwork) -> str:
    add = builder.add_node
    feature_maps = add("Cast", "pictures", to=TensorProto.FLOAT)
    for index, layer in enumerate(network.convolutions):
        if isinstance(layer, nn.Conv2d):
            filters, bias = f"convolutions.{index}.weight", f"convolutions.{index}.bias"
            if index == 0:
                filters = add("Div", filters, builder.add_floats(PIXEL_SCALE))
            feature_maps = add("Relu", add("Conv", feature_maps, filters, bias, strides=layer.stride))
    flattened = add("Flatten", add("Transpose", feature_maps, perm=[0, 2, 3, 1]))
    features = builder.add_linear(flattened, "features")
    features = add("LayerNormalization", features, "norm.weight", "norm.bias", epsilon=network.norm.eps)
    if network.takes_goals:
        embedding = add("Mul", add("Gather", "goals.weight", "goal"), builder.add_floats(GOAL_GAIN))
        scale, shift = builder.add_split(embedding, network.feature_size, network.feature_size)
        features = add("Add", add("Mul", features, add("Add", scale, builder.add_floats(1))), shift)
    return add("Relu", add("Add", features, add("Gather", "previous_action.weight", "previous_action")))


def _add_lstm(builder: _GraphBuilder, features: str, hidden: str, cell: str, size: int) -> tuple[str, str]:
    """Return the next hidden and cell state. ONNX's LSTM operator would need the gates in another order."""
    add = builder.add_node
    gates = add(
        "Add",
        add("Gemm", features, "lstm.weight_ih_l0", "lstm.bias_ih_l0", transB=1),
        add("Gemm", hidden, "lstm.weight_hh_l0", "lstm.bias_hh_l0", transB=1),
    )
    input_gate, forget_gate, candidate, output_gate = builder.add_split(gates, *[size] * 4)
    cell = add(
        "Add",
        add("Mul", add("Sigmoid", forget_gate), cell),
        add("Mul", add("Sigmoid", input_gate), add("Tanh", candidate)),
    )
    return add("Mul", add("Sigmoid", output_gate), add("Tanh", cell)), cell


def _add_adaptive_temperature(
    builder: _GraphBuilder, hidden: str, running_means: str, floor: str, size: int
) -> tuple[str, str]:
    """Return the logit scale (batch, 1) and the next running means (batch, 2 * size)."""
    add = builder.add_node
    errors = add("Sub", add("Concat", hidden, hidden, axis=1), running_means)
    windows = builder.add_floats(np.repeat(temperature.MEAN_WINDOWS, size))
    running_means = add("Add", running_means, add("Div", errors, windows))
    fast, slow = builder.add_split(running_means, size, size)
    distance, magnitude = (add("ReduceL1", each, axes=[1]) for each in (add("Sub", fast, slow), slow))
    gap = add("Div", distance, add("Add", magnitude, builder.add_floats(temperature.GAP_EPSILON)))
    ratio = add("Div", gap, builder.add_floats(temperature.GAP_THRESHOLD))
    return add("Clip", add("Mul", ratio, ratio), floor, builder.add_floats(1)), running_means


def _add_teacher(builder: _GraphBuilder, teacher: Teacher) -> tuple[str, str]:
    """Return the logits and the value (batch, 1). The tiles already encode the previous action."""
    add, object_shape = builder.add_node, (state_features.OBJECT_COUNT, state_features.TILES_PER_OBJECT)
    counts = state_features.POSITION_TILES, math.prod(object_shape)
    position, objects, player = builder.add_split("tiles", *counts, teacher.tile_count - sum(counts))

    def add_sum(source: str) -> str:
        return add("ReduceSum", source, builder.add_integers([-2]), keepdims=0)

    # Row 0 of each table is zero, so padding needs no mask.
    position = add_sum(add("Gather", "position_table", position))
    objects = add_sum(add("Gather", "object_table", builder.add_reshape(objects, *object_shape)))
    terrain = add("Mul", add("Cast", "terrain", to=TensorProto.FLOAT), builder.add_floats(TERRAIN_SCALE))
    surroundings = add("Concat", "motion", add("Add", terrain, builder.add_floats(TERRAIN_OFFSET)), axis=1)
    player = add_sum(add("Gather", "player_table", player))
    player = add("Relu", add("Add", player, builder.add_linear(surroundings, "surroundings")))
    hidden = builder.add_linear(
        add("Concat", position, add_sum(add("Relu", objects)), player, axis=1), "hidden"
    )
    hidden = add("LayerNormalization", hidden, "norm.weight", "norm.bias", epsilon=teacher.norm.eps)
    output = add("Relu", builder.add_linear(add("Relu", hidden), "output"))
    heads = builder.add_linear(add("Concat", output, position, axis=1), "heads")
    advantages, value = builder.add_split(heads, teacher.action_count, 1)
    offset = add(
        "Sub", add("Mul", value, builder.add_floats(VALUE_GAIN)), add("ReduceMean", advantages, axes=[1])
    )
    action_values = add("Add", advantages, offset)
    logits = add("Div", action_values, builder.add_floats(teacher.temperature))
    return logits, add("ReduceMax", action_values, axes=[1])
