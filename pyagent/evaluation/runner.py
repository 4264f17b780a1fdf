"""Plays a policy under the rules of docs/fair-play.md."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import override

import numpy as np

from pyagent.emulator.client import Setup
from pyagent.emulator.protocol import StepRecord
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore
from pyagent.evaluation.batch import Actor, BatchEpisode, EnvBatch, RandomPolicy
from pyagent.evaluation.statistics import EMULATOR_LOST, EpisodeResult
from pyagent.movie import Chunk, Header, Movie, Player, Result
from pyagent.movies.recorder import InputRecorder, record_start_wait
from pyagent.movies.replay import run_boot_sequence
from pyagent.policy import Policy
from pyagent.state.inputs import ObserverFactory, create_pixel_observer, get_observer_factory

MAX_PARALLEL_ENVS = 16
MAX_RANDOM_EPISODES = 32
# Training draws its plugin seeds from below this value.
FIRST_EVALUATION_SEED = 2**63


def create_episode_rng(seed: int, number: int) -> tuple[np.random.Generator, int]:
    """Return the generator of an episode's actions, and the plugin's seed. Play in a window is episode 0."""
    generator = np.random.default_rng([seed, number])
    return generator, FIRST_EVALUATION_SEED + int(generator.integers(2**63))


class _RecordedEpisode(BatchEpisode):
    def __init__(
        self,
        number: int,
        env_core: EnvCore,
        player: Player,
        seed: int,
        first_stage: int,
        boot_chunks: list[Chunk] | None,
    ) -> None:
        """With no `boot_chunks`, the episode boots the game from its own seed."""
        generator, self._plugin_seed = create_episode_rng(seed, number)
        super().__init__(number, env_core, generator)
        self._recorder = InputRecorder(env_core.emulator, player)
        self._boot_chunks = boot_chunks
        self._result = EpisodeResult(number=number, first_stage=first_stage, stage=first_stage, reason="")
        self._initial_key_counts: dict[int, int] = {}  # by stage
        self._initial_score = 0

    @override
    def reset(self) -> None:
        emulator = self.env_core.emulator
        if self._boot_chunks is None:
            self._boot_chunks = run_boot_sequence(emulator, self._plugin_seed)
            emulator.set_initial_state()
        self._recorder.chunks += self._boot_chunks
        self.env_core.send_reset(self._plugin_seed)
        response = self.env_core.receive()
        record = emulator.codec.decode_record(response)
        self._result.first_stage = record.values["stage"]
        self._initial_score = record.values["score"]
        self._update_result(record)
        self._recorder.chunks += record_start_wait(emulator, response)

    @override
    def receive_step(self, action: int) -> None:
        record = self.env_core.emulator.codec.decode_record(self.env_core.receive())
        self._recorder.add(self.env_core.inputs[action], record.delay)
        self._result.steps += 1
        self._result.reward += sum(record.rewards.values())
        self._update_result(record)
        self.reason = record.reason

    @override
    def stop(self) -> None:
        self._recorder.flush_chunk()

    def get_outcome(self) -> tuple[EpisodeResult, Movie]:
        emulator = self.env_core.emulator
        movie = Movie(Header.from_emulator(emulator), self._recorder.chunks)
        # A lost emulator gives no checksum for the last inputs, so its movie stays incomplete.
        if self.reason != EMULATOR_LOST:
            finished = self.reason == "goal"
            cleared = emulator.game.count_cleared_stages(self._result.stage, finished)
            movie.result = Result(stages_cleared=cleared, finished=finished, reason=self.reason)
        return replace(self._result, reason=self.reason), movie

    def _update_result(self, record: StepRecord) -> None:
        result, values = self._result, record.values
        result.stage, result.room, result.x, result.y = (values[key] for key in ("stage", "room", "x", "y"))
        result.rooms = record.room_count
        if self.env_core.emulator.game.has_score:
            result.score = values["score"] - self._initial_score
        if values["playing"] and result.stage not in result.keys_taken:
            # Each opened door has used a key.
            key_count = values["keys"] + values["doors"]
            if key_count > self._initial_key_counts.setdefault(result.stage, key_count):
                result.keys_taken.append(result.stage)


class Evaluation:
    """Up to `count` emulators that score policies, from power-on or on one `stage`.

    `rewards` overrides reward weights. `max_steps` replaces the step limit; an episode that reaches it is
    finished, with the reason "time_limit".
    """

    def __init__(
        self,
        policy: Policy,
        setup: Setup,
        count: int,
        stage: int | None = None,
        route: Path | None = None,
        *,
        rewards: Mapping[str, float] | None = None,
        max_steps: int | None = None,
    ) -> None:
        limits = {} if max_steps is None else {"max_steps": max_steps}
        config = EnvConfig.from_setup(
            setup,
            stage=stage,
            route=route,
            frameskip=policy.metadata.frameskip,
            rewards=dict(rewards or {}),
            **limits,
        )
        self._policy = policy
        # A reset does not report its boot inputs, which a movie needs, so each episode boots by itself.
        batch_config = config.model_copy(update={"random_start": False})
        self._batch = EnvBatch(batch_config, min(count, MAX_PARALLEL_ENVS), policy.metadata)
        self.game = self._batch.game
        self._boot_chunks = None if config.uses_random_start(self.game) else self._batch.boot_chunks
        self._first_stage = self.game.stages[0] if stage is None else stage
        self.warning = self._batch.run_with_retry(
            lambda env_core: policy.metadata.get_frame_rate_warning(env_core.emulator)
        )

    def play(
        self,
        episodes: int,
        seed: int,
        give_up: Callable[[], bool] = lambda: False,
        *,
        forget: bool = False,
    ) -> Iterator[tuple[EpisodeResult, Movie]]:
        """Yield episodes as they end, which is not in order of `number`. See `EnvBatch.run_episodes`."""
        create_observer = get_observer_factory(self._policy, self.game)
        player = self._policy.metadata.player
        return self._run_episodes(self._policy, create_observer, player, episodes, seed, give_up, forget)

    def play_random(
        self, episodes: int, seed: int, should_stop: Callable[[], bool] = lambda: False
    ) -> Iterator[EpisodeResult]:
        """Yield the baseline for `play`: uniformly random actions, from the same starts."""
        return self.play_baseline(
            RandomPolicy(len(self._policy.metadata.actions)), episodes, seed, should_stop
        )

    def play_baseline(
        self, actor: Actor, episodes: int, seed: int, should_stop: Callable[[], bool] = lambda: False
    ) -> Iterator[EpisodeResult]:
        """Yield the episodes of another pixel `actor`, from the starts that `play` uses."""
        outcomes = self._run_episodes(
            actor, create_pixel_observer, "policy", episodes, seed, should_stop, False
        )
        return (result for result, _ in outcomes)

    def _run_episodes(
        self,
        actor: Actor,
        create_observer: ObserverFactory,
        player: Player,
        episodes: int,
        seed: int,
        should_stop: Callable[[], bool],
        reset_state: bool,
    ) -> Iterator[tuple[EpisodeResult, Movie]]:
        def create_episode(number: int, env_core: EnvCore) -> _RecordedEpisode:
            return _RecordedEpisode(number, env_core, player, seed, self._first_stage, self._boot_chunks)

        for episode in self._batch.run_episodes(
            actor,
            episodes,
            create_episode,
            should_stop,
            reset_state=reset_state,
            create_observer=create_observer,
        ):
            yield episode.get_outcome()

    def close(self) -> None:
        self._batch.close()
