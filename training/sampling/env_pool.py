"""Emulators as a batch of envs, with the game file's rewards and end conditions."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
from numpy.typing import NDArray

from pyagent.emulator.protocol import TERMINATED, TRUNCATED
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore, open_env_group
from pyagent.envs.seat import EnvState
from pyagent.envs.single import sample_episode_seed
from pyagent.errors import MAX_LAUNCHES, EmulatorLost
from pyagent.evaluation.statistics import EMULATOR_LOST
from pyagent.policy import Observations
from pyagent.system import CorePinning
from training.sampling.collector import StepOutcome
from training.sampling.rollout import EpisodeSummary


class EnvPool:
    """An emulator that crashes or hangs is replaced, and its episode is truncated as EMULATOR_LOST."""

    def __init__(self, env_config: EnvConfig, count: int, generator: np.random.Generator) -> None:
        self.count = count
        self.env_config = env_config
        self.generator = generator
        self.env_cores = open_env_group(env_config, count).env_cores
        self.game = self.env_cores[0].emulator.game
        self.codec = self.env_cores[0].emulator.codec
        self.records = np.zeros(count, self.codec.dtype)
        self.faults: list[str] = []
        self._sprite_detail = 0
        self._core_pinning: CorePinning | None = None
        self.is_lost = np.zeros(count, bool)
        self._step_counts = np.zeros(count, np.int64)
        self._reward_totals = np.zeros((count, len(self.game.weights)))
        self._first_stages = np.zeros(count, np.int64)

    def reconfigure(self, env_config: EnvConfig) -> None:
        """Apply `env_config`, keeping the emulators and their initial state. Call `reset_envs` next."""
        self.env_config = env_config
        self.env_cores = [EnvCore(env_core.emulator, env_config) for env_core in self.env_cores]
        self.set_sprite_detail(0)

    def set_sprite_detail(self, detail: int) -> None:
        """Set the plugin's "sprites" setting, also for replacement emulators."""
        self._sprite_detail = detail
        for env_core in self.env_cores:
            env_core.emulator.configure(sprites=detail)

    def pin_to_one_core(self) -> None:
        """Run the emulators on the caller's core, which is faster when all other cores are busy."""
        self._core_pinning = CorePinning(
            {thread for env_core in self.env_cores for thread in env_core.emulator.thread_ids}
        )

    def observe(self) -> Observations:
        return {"pictures": np.array([env_core.observation for env_core in self.env_cores])}

    def step(self, actions: NDArray[np.int64]) -> StepOutcome:
        live_indices = np.flatnonzero(~self.is_lost).tolist()
        for i, action in zip(live_indices, actions[live_indices].tolist(), strict=True):
            self.env_cores[i].emulator.send_step(self.env_cores[i].inputs[action])
        self._receive_responses(live_indices)
        self._step_counts += 1
        rewards = self.records["rewards"]
        self._reward_totals += rewards
        status = self.records["status"]
        return StepOutcome(rewards.sum(axis=1), status == TERMINATED, status == TRUNCATED)

    def restart_episodes(self, env_indices: list[int]) -> list[EpisodeSummary]:
        episodes = [self.summarize_episode(i) for i in env_indices]
        self.reset_envs(env_indices)
        return episodes

    def reset_envs(
        self, env_indices: list[int], send_reset: Callable[[int, EnvCore], None] | None = None
    ) -> None:
        """`send_reset` overrides the default reset to the initial state."""
        pending_indices = env_indices
        for _ in range(MAX_LAUNCHES):
            for i in pending_indices:
                if self.is_lost[i]:
                    self.env_cores[i] = open_env_group(self.env_config, 1).env_cores[0]
                    self.env_cores[i].emulator.configure(sprites=self._sprite_detail)
                    self.is_lost[i] = False
                    if self._core_pinning:
                        self.pin_to_one_core()
                if send_reset:
                    send_reset(i, self.env_cores[i])
                else:
                    self.env_cores[i].send_reset(sample_episode_seed(self.generator))
            self._receive_responses(pending_indices)
            if not (pending_indices := [i for i in pending_indices if self.is_lost[i]]):
                break
        else:
            raise EmulatorLost(f"an emulator was lost {MAX_LAUNCHES} times in a row: {self.faults[-1]}")
        self._step_counts[env_indices] = 0
        self._reward_totals[env_indices] = 0
        self._first_stages[env_indices] = self.records["values"][env_indices, 0]

    def clone_state(self, i: int) -> EnvState | None:
        """Return None if the emulator is lost, in which case the next step truncates its episode."""
        try:
            return EnvState(self.env_cores[i].clone().machine)
        except EmulatorLost as error:
            self._mark_lost(i, error)
            return None

    def summarize_episode(self, i: int, reason: str = "") -> EpisodeSummary:
        """`reason` applies if neither the game nor a lost emulator ended the episode."""
        record = self.records[i]
        stage, room, x, y = record["values"][:4].tolist()
        reason = EMULATOR_LOST if self.is_lost[i] else self.game.reasons[record["reason"]] or reason
        return EpisodeSummary(
            steps=int(self._step_counts[i]),
            reason=reason,
            rooms=int(record["rooms"]),
            rewards=dict(zip(self.game.weights, self._reward_totals[i].tolist(), strict=True)),
            first_stage=int(self._first_stages[i]),
            stages_cleared=max(0, stage - int(self._first_stages[i])) + (reason == "goal"),
            stage=stage,
            room=room,
            x=x,
            y=y,
        )

    def close(self) -> None:
        for env_core in self.env_cores:
            env_core.emulator.close()

    def _receive_responses(self, env_indices: list[int]) -> None:
        record_bytes = self.records.view(np.uint8).reshape(self.count, -1).data.cast("B")
        record_size = self.records.itemsize
        with self._core_pinning or nullcontext():
            for i in env_indices:
                try:
                    response = self.env_cores[i].receive()
                    record_bytes[i * record_size : (i + 1) * record_size] = response.records
                except EmulatorLost as error:
                    self._mark_lost(i, error)

    def _mark_lost(self, i: int, error: EmulatorLost) -> None:
        if not self.is_lost[i]:
            self.faults.append(str(error))
        self.is_lost[i] = True
        self.records["status"][i] = TRUNCATED
        self.records["rewards"][i] = 0
