"""The nodes of a Ray cluster: their compatibility check, and the placement of actors."""

import logging
import socket
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from pyagent.errors import InputError, MsxError
from training.cluster.job_bundle import JobBundle

_CONNECT_TIMEOUT_SECONDS = 10
_CHECK_TIMEOUT_SECONDS = 120
_CLOSE_TIMEOUT_SECONDS = 5
# Ray lists a dead node as alive for a while, so one that has lost an actor is chosen last for this long.
_SUSPECT_SECONDS = 60


@dataclass
class Node:
    id: str
    name: str
    cpu_count: int
    suspect_until: float = 0.0

    @property
    def placement(self) -> dict[str, Any]:
        # No CPU is reserved: rollout and exploration workers alternate on the same ones, and the actors
        # of a lost node must fit on the remaining nodes.
        return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(self.id, soft=False)}


class Actor(NamedTuple):
    actor_class: type
    node: Node
    handle: Any


class NodePool:
    """The nodes that had CPUs when the run began. Each has passed `JobBundle.check_node`."""

    def __init__(self, bundle: JobBundle) -> None:
        self.bundle = bundle
        self._nodes = [
            Node(each["NodeID"], f"{each['NodeManagerHostname']} ({each['NodeID'][:8]})", cpu_count)
            for each in _list_live_nodes()
            if (cpu_count := int(each["Resources"].get("CPU", 0)))
        ]
        self._check_nodes()
        if not self._nodes:
            raise InputError("the Ray cluster has no node with a CPU")
        self.cpu_count = sum(node.cpu_count for node in self._nodes)
        self._actors: list[Actor] = []
        self._lock = threading.Lock()

    def start_actor(self, actor_class: type, *arguments: object) -> Actor:
        """Start `actor_class(bundle, *arguments)` on the node with the fewest such actors per CPU."""

        def get_load(node: Node) -> tuple[bool, float]:
            actor_count = sum(each.node is node and each.actor_class is actor_class for each in self._actors)
            return node.suspect_until > time.monotonic(), (actor_count + 0.5) / node.cpu_count

        live_node_ids = {each["NodeID"] for each in _list_live_nodes()}
        with self._lock:
            node = min((each for each in self._nodes if each.id in live_node_ids), key=get_load, default=None)
            if node is None:
                raise MsxError("every node that this run began with has left the Ray cluster")
            remote: Any = ray.remote(actor_class)
            actor = Actor(actor_class, node, remote.options(**node.placement).remote(self.bundle, *arguments))
            self._actors.append(actor)
        return actor

    def record_actor_loss(self, actor: Actor, error: RayError) -> str:
        """Mark the actor's node as suspect, and return a description for the event log."""
        actor.node.suspect_until = time.monotonic() + _SUSPECT_SECONDS
        return f"Ray lost it on node {actor.node.name}: {type(error).__name__}"

    def close_actors(self, actors: Sequence[Actor]) -> None:
        """Call `close` before the kill, which alone would leave the temporary directories behind."""
        if close_calls := [actor.handle.close.remote() for actor in actors]:
            ray.wait(close_calls, num_returns=len(close_calls), timeout=_CLOSE_TIMEOUT_SECONDS)
        for actor in actors:
            self.kill_actor(actor)

    def kill_actor(self, actor: Actor) -> None:
        ray.kill(actor.handle)
        with self._lock:
            self._actors = [each for each in self._actors if each is not actor]

    def _check_nodes(self) -> None:
        check: Any = ray.remote(_find_incompatibility)
        results = [check.options(**node.placement).remote(self.bundle) for node in self._nodes]
        deadline = time.monotonic() + _CHECK_TIMEOUT_SECONDS
        errors = []
        for node, result in zip(list(self._nodes), results, strict=True):
            try:
                incompatibility = ray.get(result, timeout=max(1.0, deadline - time.monotonic()))
            except RayError as error:
                if node.id not in {each["NodeID"] for each in _list_live_nodes()}:
                    self._nodes.remove(node)
                    continue
                cause = error.cause if isinstance(error, RayTaskError) else error
                last_line = (str(cause).strip() or repr(cause)).splitlines()[-1]
                incompatibility = f"it cannot run openmsx-rl[cluster]: {last_line}"
            if incompatibility:
                errors.append(f"Ray node {node.name} is refused: {incompatibility}")
        if errors:
            raise MsxError("\n".join([*errors, "docs/clusters.md says what each node needs."]))


@contextmanager
def connect_to_cluster(address: str, bundle: JobBundle) -> Iterator[NodePool]:
    host, _, port = address.rpartition(":")
    try:
        if port.isdigit() and "://" not in host:
            # Ray would retry for minutes.
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_TIMEOUT_SECONDS).close()
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, OverflowError, RayError) as error:
        raise InputError(
            f"cannot join a Ray cluster at {address!r}: {error}. Expected the HOST:PORT that "
            "`ray start --head` prints, or auto."
        ) from error
    # Ray prints node failures on standard output, which is reserved for the command's result.
    with redirect_stdout(sys.stderr):
        try:
            yield NodePool(bundle)
        finally:
            ray.shutdown()


def _list_live_nodes() -> list[dict[str, Any]]:
    nodes = ray.nodes()  # type: ignore[no-untyped-call]
    return [each for each in nodes if each["Alive"]]


def _find_incompatibility(bundle: JobBundle) -> str | None:
    try:
        bundle.check_node()
    except (MsxError, OSError) as error:
        return str(error)
    return None
