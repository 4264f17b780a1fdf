"""Assembles what every training method works with."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import torch

from pyagent.envs.config import EnvConfig
from pyagent.evaluation.runner import Evaluation
from pyagent.evaluation.statistics import EMULATOR_LOST
from pyagent.files import write_atomically
from pyagent.policy import Policy, PolicyMetadata, get_observation_contract, parse_observation_version
from training.callbacks import DisplayCallback, LatestPolicyCallback, MetricsCallback, ReportCallback
from training.config.settings import Settings
from training.launch import Launch
from training.models.device import has_bfloat16, limit_torch_threads, retain_freed_memory, select_device
from training.models.onnx_io import Exporter
from training.pipeline.resume import COUNTERS_PART, NETWORK_PART, load_initial_state
from training.pipeline.validation import PolicySelector
from training.preflight import has_stages, launch_training, uses_staged_method
from training.run.budget import Budget, Deadline
from training.run.checkpoints import Checkpoints
from training.run.directory import LATEST_POLICY_FILE, POLICY_FILE, SETTINGS_FILE, Identity, read_identity
from training.run.events import EventCode
from training.run.metrics import MetricsWriter
from training.sampling.sampler import WORKER_LOST, Sampler
from training.trainer import Trainer

_ENVS_PER_WORKER, _MIN_ENVS = 8, 16
# With more envs, each makes few steps in a phase, and the student clears fewer real episodes.
_MAX_STAGED_ENVS, _MIN_ENVS_PER_WORKER = 64, 4
# The last validation, the closing evaluation and the report get a fraction of the wall time, within limits.
_CLOSING_FRACTION, _MAX_CLOSING_SECONDS = 0.07, 900.0
_SHORT_RUN_CLOSING_FRACTION, _MIN_CLOSING_SECONDS = 0.2, 30.0
_EVALUATION_FRACTION = 0.35  # of the closing time, which validation leaves for the evaluation and the report
_NOVELTY_ONLY = (
    "This ROM has no game file, so the run rewards only novelty: rooms that it has not seen. It knows "
    "nothing of score, deaths or winning. docs/add-a-game.md shows how to write one."
)


def compute_default_env_count(worker_count: int, *, is_staged: bool) -> int:
    env_count = max(_MIN_ENVS, _ENVS_PER_WORKER * worker_count)
    limit = max(_MAX_STAGED_ENVS, _MIN_ENVS_PER_WORKER * worker_count)
    return min(env_count, limit) if is_staged else env_count


class TrainingContext:
    """It writes nothing to the run until `begin`, which follows the registration of a method's parts."""

    def __init__(self, settings: Settings, launch: Launch) -> None:
        run = launch.run
        self.game, self.directory, self.log_event = launch.game, run.directory, run.events.write
        self.create_explorer = launch.create_explorer
        self.status: dict[str, str] = {}  # shown on the display
        is_staged = uses_staged_method(settings, self.game)
        self.env_count = settings.envs or compute_default_env_count(launch.worker_count, is_staged=is_staged)
        self._launch = launch

        self._device = select_device()
        # Beside a GPU, the host's tensors are small, and more threads only spin on the emulators' cores.
        limit_torch_threads(launch.worker_count if self._device.type == "cpu" else 1)
        retain_freed_memory()
        torch.manual_seed(settings.seed)
        state = load_initial_state(settings, run.directory.path, len(launch.game.actions), self.log_event)
        self.network, self._counters, self._is_resumed = state.network, state.counters, state.is_resumed
        self.settings = settings.model_copy(
            update={
                "encoder": self.network.encoder,
                "memory": self.network.hidden_size,
                "goals": self.network.takes_goals and settings.method == "auto",
            }
        )
        stored_identity = read_identity(run.directory.path)
        self._observation_version = self._choose_observation_version(stored_identity)
        self._observation = get_observation_contract(self.game, self._observation_version)
        self._identity = self._build_identity(stored_identity)
        run.directory.check_identity(self._identity)
        self.is_pretrained = {**self._identity, **stored_identity}.get("--init", "none") != "none"
        self.network.to(self._device).bfloat16_encoder = has_bfloat16(self._device)
        self.exporter = Exporter(self.network)

        # The steps are part of the seed, or a resumed run would repeat the episodes that it began with.
        self.generator = np.random.default_rng([settings.seed, state.counters.steps])
        self.budget = Budget(
            run.deadline,
            settings.steps,
            lambda: self.trainer.steps - state.counters.steps,
            _compute_closing_seconds(run.deadline.seconds),
            state.counters.steps,
            state.counters.seconds,
        )
        # Weights that were ever trained elsewhere must not be lost to training on one stage.
        is_single_stage = settings.stage == state.counters.only_stage
        self.selector = PolicySelector(
            run.directory.path / POLICY_FILE,
            settings.validation,
            settings.seed,
            [settings.stage] if is_single_stage else list(dict.fromkeys([settings.stage, None])),
            self._open_validation,
            lambda: run.deadline.remaining_seconds <= _EVALUATION_FRACTION * self.budget.reserved_seconds,
            self.log_event,
        )
        self._validated_steps = state.counters.steps
        self._sampler = Sampler(
            launch.create_worker_pool(run.directory.route_path),
            launch.worker_count,
            self.env_count,
            settings.max_lag,
            self.generator,
            self.log_event,
        )
        self.trainer: Trainer = Trainer(
            self._sampler, self.budget, Checkpoints(run.directory.path), state.parts, self.log_event
        )

    @property
    def metadata(self) -> PolicyMetadata:
        return self._launch.metadata.model_copy(
            update={
                "steps": self._counters.inherited_steps + self.trainer.steps,
                "observation": self._observation,
            }
        )

    def build_env_config(self, **overrides: Any) -> EnvConfig:
        return self.settings.build_env_config(observation_version=self._observation_version, **overrides)

    def export_policy(self) -> bytes:
        return self.exporter.export(self.metadata)

    def begin(self) -> None:
        """Makes the first changes to the run. After a crash at any point, a resume finds the weights."""
        run, path, trainer = self._launch.run, self.directory.path, self.trainer
        run.begin(trainer.save_new_steps)
        if self.settings.init and not self._is_resumed:
            write_atomically(self.selector.path, self.settings.init.expanduser().read_bytes())
        self.directory.write_identity(self._identity)
        write_atomically(path / SETTINGS_FILE, self.settings.to_toml().encode())
        writer = MetricsWriter(path, trainer.steps, (*self.game.reasons[1:], EMULATOR_LOST, WORKER_LOST))
        trainer.callbacks += [
            MetricsCallback(writer, self.budget),
            DisplayCallback(run.display, self.status, writer, self.budget, self.settings.rewards),
            LatestPolicyCallback(path / LATEST_POLICY_FILE, self.export_policy, trainer.steps),
            ReportCallback(path, self.budget),
        ]
        code, verb = (
            (EventCode.RUN_RESUMED, "resuming") if self._is_resumed else (EventCode.RUN_STARTED, "starting")
        )
        self.log_event(code, f"{verb} {path}: {self.game.title} on {self.metadata.machine}, {self._device}")
        if self.game.name == "generic":
            self.log_event(EventCode.NOVELTY_ONLY, _NOVELTY_ONLY)
        trainer.save_checkpoint()

    def validate_if_due(self) -> None:
        if (
            self.budget.remaining
            and self.trainer.steps - self._validated_steps >= self.selector.interval_steps
        ):
            self.validate_policy()

    def validate_policy(self) -> None:
        """Makes the network policy.onnx, unless that plays better."""
        self.trainer.save_new_steps()
        self._validated_steps = self.trainer.steps
        self.selector.submit_policy(self.export_policy())

    def state_dict(self) -> dict[str, Any]:
        seconds = self.budget.previous_seconds + self.budget.deadline.elapsed_seconds
        return self._counters.model_dump() | {"steps": self.trainer.steps, "seconds": seconds}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A rollback returns no steps and no time."""

    def close(self) -> None:
        self._sampler.close()

    def _choose_observation_version(self, stored_identity: Identity) -> int:
        """Weights keep the observation that they were trained on: the run's own, or their source's."""
        if contract := stored_identity.get("observation"):
            return parse_observation_version(str(contract))
        if path := self.settings.init or (self.settings.transfer and self.settings.transfer / POLICY_FILE):
            return Policy.load(path).metadata.observation_version
        return self.game.observation_version

    def _build_identity(self, stored_identity: Identity) -> dict[str, str | int]:
        settings, metadata = self.settings, self._launch.metadata
        identity: dict[str, str | int] = {
            "encoder": settings.encoder,
            "memory": settings.memory,
            "--goals": "on" if settings.goals else "off",
            "actions": " ".join(action.name for action in metadata.actions),
            "observation": self._observation,
        }
        # A resumed run ignores the weights of --init, so it must be the policy that the run began with.
        if settings.init:
            identity["--init"] = hashlib.sha1(settings.init.expanduser().read_bytes()).hexdigest()[:8]
        elif "--init" not in stored_identity:
            identity["--init"] = "none"
        return identity

    def _open_validation(self, policy: Policy, stage: int | None) -> Evaluation:
        settings, config = self.settings, self.settings.validation
        max_steps = config.max_steps if has_stages(self.game) else config.max_steps_without_stages
        return Evaluation(
            policy,
            settings.setup,
            config.episode_count,
            stage,
            self.directory.route_path,
            rewards=settings.rewards,
            max_steps=max_steps,
        )


@contextmanager
def open_context(settings: Settings, launch: Launch) -> Iterator[TrainingContext]:
    with closing(TrainingContext(settings, launch)) as context:
        context.trainer.register_part(NETWORK_PART, context.network)
        context.trainer.register_part(COUNTERS_PART, context)
        yield context


@contextmanager
def open_training(settings: Settings, deadline: Deadline) -> Iterator[TrainingContext]:
    with launch_training(settings, deadline) as launch, open_context(settings, launch) as context:
        yield context


def _compute_closing_seconds(seconds: float) -> float:
    minimum = min(_SHORT_RUN_CLOSING_FRACTION * seconds, _MIN_CLOSING_SECONDS)
    return min(max(_CLOSING_FRACTION * seconds, minimum), _MAX_CLOSING_SECONDS)
