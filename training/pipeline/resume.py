"""Where a run's weights and counters come from: its checkpoint, its policy files, --init, or nothing."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, NonNegativeInt, ValidationError

from pyagent.errors import InputError, format_validation_error
from pyagent.policy import Policy
from training.config.settings import Settings
from training.models.actor_critic import PixelNetwork
from training.models.onnx_io import load_network
from training.run.checkpoints import Checkpoints
from training.run.directory import LATEST_POLICY_FILE, POLICY_FILE
from training.run.events import EventCode, LogEvent
from training.run.metrics import read_last_position

# The stored names of a checkpoint's parts. Each method that the run has used adds all of its own.
NETWORK_PART, COUNTERS_PART = "network", "counters"
PPO_PART = "ppo"
DISTILLATION_PART, TEACHER_PART, SCHEDULE_PART = "distillation", "school", "schedule"
_METHOD_PARTS = ({PPO_PART}, {DISTILLATION_PART, TEACHER_PART, SCHEDULE_PART})


class Counters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    steps: NonNegativeInt  # of the whole run
    seconds: NonNegativeFloat
    inherited_steps: NonNegativeInt = 0  # of the --init policy
    only_stage: int | None = None  # set while the weights have been trained on no other stage


class InitialState(NamedTuple):
    network: PixelNetwork  # the checkpoint's weights are yet to be loaded into it
    counters: Counters
    parts: Mapping[str, Any]  # of the checkpoint
    is_resumed: bool


def load_initial_state(
    settings: Settings, directory: Path, action_count: int, log_event: LogEvent
) -> InitialState:
    """Reads the run in `directory`, and changes nothing in it."""
    parts = Checkpoints(directory).load(partial(log_event, EventCode.CHECKPOINT_DAMAGED))
    policies = [path for name in (LATEST_POLICY_FILE, POLICY_FILE) if (path := directory / name).exists()]
    if parts:
        check_parts(parts)
        counters = _parse_counters(parts.pop(COUNTERS_PART))
        if policies and "inherited_steps" not in counters.model_fields_set:
            # A released checkpoint lacks the field, but the run's policy counts those steps.
            inherited_steps = max(0, Policy.load(policies[0]).metadata.steps - counters.steps)
            counters = counters.model_copy(update={"inherited_steps": inherited_steps})
        if counters.only_stage != settings.stage:
            counters = counters.model_copy(update={"only_stage": None})
        source = settings.init or (policies[0] if settings.transfer and policies else None)
        network = load_network(source)[0] if source else _create_network(settings, action_count)
        if isinstance(weights := parts[NETWORK_PART], Mapping) and "goals.weight" in weights:
            network.accept_goals()
    else:
        steps, seconds = read_last_position(directory)
        counters = Counters(steps=steps, seconds=seconds, only_stage=settings.stage)
        if source := (policies[0] if policies else settings.init):
            network, metadata = load_network(source)
            inherited_steps = max(0, metadata.steps - steps)
            counters = Counters(steps=steps, seconds=seconds, inherited_steps=inherited_steps)
        elif settings.transfer:
            network, _ = load_network(settings.transfer.expanduser() / POLICY_FILE)
        else:
            network = _create_network(settings, action_count)
        if policies:
            log_event(EventCode.CHECKPOINT_MISSING, f"the run has no checkpoint, so it resumes from {source}")
    if settings.goals:
        network.accept_goals()
    return InitialState(network, counters, parts, is_resumed=bool(parts or policies))


def check_parts(parts: Mapping[str, Any]) -> None:
    """Raises unless `parts` holds the common parts and those of one or more methods, and no others."""
    used_methods = [names for names in _METHOD_PARTS if names & parts.keys()]
    expected = {NETWORK_PART, COUNTERS_PART}.union(*used_methods)
    if unknown := parts.keys() - expected:
        raise InputError(
            f"the checkpoint has a part that this openmsx-rl does not know: {min(map(str, unknown))}"
        )
    if missing := expected - parts.keys():
        raise InputError(f"the checkpoint lacks its part {min(missing)}")
    if not used_methods:
        raise InputError(f"the checkpoint lacks the parts of its method: {PPO_PART}, or {SCHEDULE_PART}")


def _parse_counters(state: object) -> Counters:
    try:
        return Counters.model_validate(state)
    except ValidationError as error:
        raise InputError(
            f"the checkpoint's counters cannot be used: {format_validation_error(error)}"
        ) from error


def _create_network(settings: Settings, action_count: int) -> PixelNetwork:
    return PixelNetwork(action_count, settings.encoder, settings.memory)
