"""The tree of inputs from power-on to every archived state, and the cache of emulator states."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from pyagent.emulator.protocol import INPUT
from training.config.search import StateCacheConfig


class TrajectoryNode:
    """The state that `inputs` lead to from `parent`, or from power-on. Unreferenced nodes are freed."""

    __slots__ = ("inputs", "parent", "state", "steps")

    def __init__(self, parent: TrajectoryNode | None, inputs: bytes) -> None:
        self.parent = parent
        self.inputs = inputs
        self.steps: int = (parent.steps if parent else 0) + len(inputs) // INPUT.itemsize
        self.state: bytes | None = None  # set while StateCache holds the node

    def rewind(self, step_count: int) -> TrajectoryNode:
        """Return the node `step_count` steps earlier, or the root if that is later."""
        steps, node = self.steps - step_count, self
        while node.parent and node.parent.steps >= steps:
            node = node.parent
        if node.steps <= steps or not node.parent:
            return node
        return TrajectoryNode(node.parent, node.inputs[: (steps - node.parent.steps) * INPUT.itemsize])

    def iterate_to_root(self) -> Iterator[TrajectoryNode]:
        node: TrajectoryNode | None = self
        while node:
            yield node
            node = node.parent

    def get_last_inputs(self, step_count: int) -> bytes:
        size, inputs = step_count * INPUT.itemsize, b""
        for node in self.iterate_to_root():
            if len(inputs := node.inputs + inputs) >= size:
                break
        return inputs[-size:]

    def get_inputs_from_power_on(self) -> bytes:
        return b"".join(reversed([node.inputs for node in self.iterate_to_root()]))


class NodeChain:
    """The nodes of one rollout. Each descends from an earlier one, whose cached state it can use."""

    def __init__(self, origin: TrajectoryNode, inputs: bytes) -> None:
        self._nodes, self._inputs = {0: origin}, inputs

    def get_node(self, step_count: int) -> TrajectoryNode:
        if step_count not in self._nodes:
            start = max(each for each in self._nodes if each < step_count)
            inputs = self._inputs[start * INPUT.itemsize : step_count * INPUT.itemsize]
            self._nodes[step_count] = TrajectoryNode(self._nodes[start], inputs)
        return self._nodes[step_count]


class ReplayPlan(NamedTuple):
    """How to reach a node from the nearest cached state."""

    state: bytes | None  # None is power-on
    segments: dict[TrajectoryNode, bytes]  # in order: each node to save, and the inputs that lead to it
    remaining_inputs: bytes


class StateCache:
    """Emulator states of the most recently used nodes."""

    def __init__(self, config: StateCacheConfig) -> None:
        self._config = config
        self._nodes: OrderedDict[TrajectoryNode, None] = OrderedDict()

    def __len__(self) -> int:
        return len(self._nodes)

    def plan_replay(self, target: TrajectoryNode, *, must_save: bool) -> ReplayPlan:
        """Unless `must_save`, a short tail is not saved: replaying it twice costs less than a save."""
        uncached, state = [], None
        for node in target.iterate_to_root():
            if (state := node.state) is not None:
                self._nodes.move_to_end(node)
                break
            uncached.append(node)
        target_min_steps = 0 if must_save else self._config.min_save_steps
        segments, inputs = {}, b""
        for node in reversed(uncached):
            inputs += node.inputs
            min_steps = target_min_steps if node is target else self._config.segment_steps
            if len(inputs) >= min_steps * INPUT.itemsize:
                segments[node], inputs = inputs, b""
        return ReplayPlan(state, segments, inputs)

    def add_state(self, node: TrajectoryNode, state: bytes) -> None:
        node.state = state
        self._nodes[node] = None
        if len(self._nodes) > self._config.max_states:
            self._nodes.popitem(last=False)[0].state = None


def serialize_nodes(nodes: Iterable[TrajectoryNode]) -> tuple[dict[str, Any], dict[TrajectoryNode, int]]:
    """Return `nodes` and their ancestors in storable form, parents first, and the index of each."""
    indices: dict[TrajectoryNode, int] = {}
    for leaf in nodes:
        unindexed = []
        for node in leaf.iterate_to_root():
            if node in indices:
                break
            unindexed.append(node)
        for node in reversed(unindexed):
            indices[node] = len(indices)
    parents = np.array([indices[node.parent] if node.parent else -1 for node in indices], np.int32)
    return {"parents": parents, "inputs": [node.inputs for node in indices]}, indices


def validate_inputs(inputs: object) -> bytes:
    if not isinstance(inputs, bytes) or len(inputs) % INPUT.itemsize:
        raise ValueError(f"expected inputs of {INPUT.itemsize} bytes each")
    return inputs


def deserialize_nodes(content: dict[str, Any]) -> list[TrajectoryNode]:
    nodes: list[TrajectoryNode] = []
    for parent, inputs in zip(content["parents"].tolist(), content["inputs"], strict=True):
        nodes.append(TrajectoryNode(nodes[parent] if parent >= 0 else None, validate_inputs(inputs)))
    return nodes
