"""The messages between the sampler and its workers. They are msgpack, so decoding runs no code."""

from collections.abc import Hashable
from dataclasses import dataclass, is_dataclass
from functools import cache
from typing import Any, cast

from pydantic import BaseModel, ConfigDict, TypeAdapter

from pyagent.envs.config import EnvConfig
from training.sampling.rollout import Rollout
from training.serialization import pack, unpack


@dataclass(frozen=True)
class WorkerConfig:
    """What a local worker reads from its standard input."""

    address: str
    secret: str
    env_count: int
    seed: int


@dataclass(frozen=True)
class Job:
    """The rules under which rollouts are collected. Without `task_config` they are the game's own."""

    env_config: EnvConfig
    rollout_length: int
    task_config: bytes | None = None  # encoded, since only the task knows its type


@dataclass(frozen=True)
class RolloutRequest:
    """`job` and `policy` are None when they are those of the worker's previous request."""

    job_id: int
    job: Job | None
    policy_version: int
    policy: bytes | None  # an ONNX model
    task_update: bytes | None


@dataclass(frozen=True)
class RolloutResponse:
    job_id: int
    rollout: Rollout
    task_statistics: bytes | None
    emulator_faults: list[str]


@dataclass(frozen=True)
class Heartbeat:
    """The worker has connected, or is making progress on a request."""


@dataclass(frozen=True)
class WorkerFailure:
    error: str


@dataclass(frozen=True)
class WorkerMessage:
    body: RolloutResponse | WorkerFailure | Heartbeat


def encode_message(message: object) -> bytes:
    """Serialize a dataclass of plain values, arrays, tuples, dataclasses and pydantic models."""
    return pack(_to_plain_data(message))


def decode_message[Message](message_type: type[Message], data: bytes | memoryview) -> Message:
    """Raise ValueError unless `data` encodes a `message_type`. Arrays are read-only."""
    adapter = _get_adapter(cast(Hashable, message_type))
    message: Message = adapter.validate_python([unpack(data)])[0]
    return message


def _to_plain_data(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    if is_dataclass(value):
        return {name: _to_plain_data(field) for name, field in vars(value).items()}
    return value


@cache
def _get_adapter(message_type: Any) -> TypeAdapter[Any]:
    # Pydantic refuses a config for a bare dataclass, but passes a container's on to it.
    return TypeAdapter(tuple[message_type], config=ConfigDict(arbitrary_types_allowed=True, extra="forbid"))
