"""The worker's side of the curriculum: envs with sampled start states and shaped rewards."""

from typing import NamedTuple

import numpy as np

from pyagent.envs.core import EnvCore
from pyagent.envs.seat import EnvState
from pyagent.envs.single import sample_episode_seed
from pyagent.policy import Floats, Observations
from pyagent.state.cells import Ints, Y
from pyagent.state.observer import StateObserver
from pyagent.state.sprites import SPRITE_DETAIL
from training.curriculum.rewards import TRUNCATION_REASONS, Attempt, GraphPosition, PlayerState, RewardShaper
from training.curriculum.snapshots import Snapshot, SnapshotStore, compute_region_keys
from training.curriculum.tasks import EXIT_GOAL_ID, AttemptStatistics, CurriculumUpdate, TaskConfig
from training.released.tiles import ReleasedTileCoder
from training.sampling.collector import StepOutcome
from training.sampling.env_pool import EnvPool
from training.sampling.messages import decode_message, encode_message
from training.sampling.rollout import EpisodeSummary
from training.sampling.worker import TaskFactory


class _Start(NamedTuple):
    state: EnvState
    goal_id: int
    is_episode: bool
    is_representative: bool


def create_task_factory() -> TaskFactory:
    """Return one worker's factory. The teacher's snapshots and the student's persist across its jobs."""
    snapshot_stores: dict[bool, SnapshotStore] = {}

    def create_env(env_pool: EnvPool, encoded_task: bytes) -> CurriculumEnv:
        task = decode_message(TaskConfig, encoded_task)
        snapshots = snapshot_stores.setdefault(task.is_student, SnapshotStore(task.config.snapshots))
        return CurriculumEnv(env_pool, task, snapshots)

    return create_env


class CurriculumEnv:
    def __init__(self, env_pool: EnvPool, task: TaskConfig, snapshots: SnapshotStore) -> None:
        game = env_pool.game
        self.count = env_pool.count
        self._env_pool = env_pool
        self._task, self._config = task, task.config
        self._snapshots = snapshots
        self._shaper = RewardShaper(task.stages, task.config)
        self._observer = StateObserver(game, task.state_map, self.count)
        self._released_coder = ReleasedTileCoder(game, self.count) if task.has_released_teachers else None
        self._player_columns = [game.columns.index(name) for name in PlayerState._fields]
        self._stage_column, self._playing_column = map(game.columns.index, ("stage", "playing"))
        self._actions = np.zeros(self.count, np.int64)
        self._epsilons = np.zeros(self.count)
        self._follows_terminal = np.zeros(self.count, bool)
        self._attempts: dict[int, Attempt] = {}
        self._episode_step_excess = 0.0  # over `starts.episode_fraction` of all steps
        # Whether each env's policy has the information that it would have had from the stage's entrance.
        self._has_full_history = [False] * self.count
        self._pending_recurrent_states: dict[int, Floats] = {}
        self._set_update(task.initial_update)
        env_pool.set_sprite_detail(SPRITE_DETAIL)
        # Every start state may be damaged already, so full health is first read at the start of the game.
        env_pool.reset_envs([0], lambda _, env_core: env_core.send_reset(0, wait=False))
        self._shaper.record_health(self._read_player_states()[0].health)
        self._start_attempts(list(range(self.count)))

    def apply_update(self, update: bytes) -> None:
        self._set_update(decode_message(CurriculumUpdate, update))

    def pop_statistics(self) -> bytes:
        statistics, self._shaper.statistics = self._shaper.statistics, AttemptStatistics()
        return encode_message(statistics)

    def observe(self) -> Observations:
        """A student also gets frames, the stage (-1 outside play), its cell and its goal id.

        "follows_terminal" marks the step after a failure or an exit, within an attempt that continues.
        """
        observations = {**self._observer.encoder.observations, "follows_terminal": self._follows_terminal}
        if not self._task.is_student:
            return observations | {"epsilon": self._epsilons.copy()}
        if self._released_coder:
            observations["released_tiles"] = self._released_coder.tiles
        values = self._env_pool.records["values"]
        return {
            **observations,
            **self._env_pool.observe(),
            "stage": np.where(values[:, self._playing_column], values[:, self._stage_column], -1),
            "cell": self._observer.cells,
            "goal": self._get_goal_ids(),
        }

    def sync_recurrent_state(self, recurrent_state: Floats) -> None:
        """Restore the recurrent state of envs that start from a snapshot, and capture new snapshots."""
        while self._pending_recurrent_states:
            i, pending_state = self._pending_recurrent_states.popitem()
            recurrent_state[i] = pending_state
        uniforms = self._env_pool.generator.random(self.count).tolist()
        for i, region_key in enumerate(compute_region_keys(self._observer.cells, self._config.snapshots)):
            capture = self._snapshots.should_capture(region_key, uniforms[i]) and self._is_snapshot_source(i)
            if capture and (state := self._env_pool.clone_state(i)):
                self._snapshots.add_snapshot(region_key, Snapshot(state, recurrent_state[i].copy()))

    def step(self, actions: Ints) -> StepOutcome:
        _, terminated, truncated = self._env_pool.step(actions)
        self._actions[:] = actions
        episode_count = sum(attempt.is_episode for attempt in self._attempts.values())
        self._episode_step_excess += episode_count - self._config.starts.episode_fraction * self.count
        rewards, self._follows_terminal = np.zeros(self.count, np.float32), np.zeros(self.count, bool)
        positions = self._update_features(np.arange(self.count), is_reset=False)
        for i, player in enumerate(self._read_player_states()):
            if self._env_pool.is_lost[i]:  # its record is stale, and its attempt is not counted
                continue
            attempt, goal_reached = self._attempts[i], self._is_goal_reached(i, terminated[i])
            rewards[i], self._follows_terminal[i] = self._shaper.advance_attempt(
                attempt, player, positions[i], goal_reached=goal_reached, is_game_over=terminated[i]
            )
            if attempt.end_reason in TRUNCATION_REASONS:
                truncated[i] = not terminated[i]
            elif attempt.end_reason:
                terminated[i], truncated[i] = True, False
        return StepOutcome(rewards, terminated, truncated)

    def restart_episodes(self, env_indices: list[int]) -> list[EpisodeSummary]:
        episodes = [self._env_pool.summarize_episode(i, self._attempts[i].end_reason) for i in env_indices]
        self._start_attempts(env_indices)
        return episodes

    def _set_update(self, update: CurriculumUpdate) -> None:
        self._update, self._shaper.failure_penalties = update, update.failure_penalties

    def _get_goal_ids(self) -> Ints:
        return np.array([self._attempts[i].goal_id for i in range(self.count)], np.int64)

    def _read_player_states(self) -> list[PlayerState]:
        return [
            PlayerState(*row) for row in self._env_pool.records["values"][:, self._player_columns].tolist()
        ]

    def _is_goal_reached(self, i: int, is_game_over: bool) -> bool:
        if (goal_id := self._attempts[i].goal_id) == EXIT_GOAL_ID:
            return is_game_over and self._env_pool.game.reasons[self._env_pool.records["reason"][i]] == "goal"
        cell = dict(zip(self._observer.cell_encoder.names, self._observer.cells[i], strict=True))
        return self._task.goals[goal_id].is_reached(cell)

    def _is_snapshot_source(self, i: int) -> bool:
        attempt = self._attempts[i]
        # Snapshots descend from one another, so their health would otherwise fall below that of real play.
        min_health = self._config.snapshots.min_health_fraction * self._shaper.full_health
        is_healthy = attempt.is_episode or not 0 < attempt.player.health <= min_health
        return bool(attempt.player.steady and attempt.step_count) and self._has_full_history[i] and is_healthy

    def _start_attempts(self, env_indices: list[int]) -> None:
        generator, config = self._env_pool.generator, self._config.starts
        episode_count = sum(each.is_episode for i, each in self._attempts.items() if i not in env_indices)
        starts = {}
        for i in env_indices:
            is_episode = (
                episode_count < config.episode_fraction * self.count and self._episode_step_excess <= 0
            )
            episode_count += is_episode
            starts[i] = self._sample_start(i, is_episode)
            self._epsilons[i] = 0 if is_episode else config.max_epsilon * generator.random() ** 2

        def send_reset(i: int, env_core: EnvCore) -> None:
            env_core.send_reset(sample_episode_seed(generator), starts[i].state, wait=starts[i].is_episode)

        self._env_pool.reset_envs(env_indices, send_reset)
        self._actions[env_indices] = 0
        self._follows_terminal = self._follows_terminal & ~np.isin(np.arange(self.count), env_indices)
        players = self._read_player_states()
        for i, start in starts.items():
            self._attempts[i] = Attempt(players[i], start.goal_id, start.is_episode, start.is_representative)
        positions = self._update_features(np.array(env_indices), is_reset=True)
        for i in env_indices:
            self._attempts[i].update_position(positions[i])

    def _sample_start(self, i: int, is_episode: bool) -> _Start:
        task, config, generator = self._task, self._config.snapshots, self._env_pool.generator
        starts, probabilities = (
            (task.entrances, self._update.entrance_probabilities)
            if is_episode
            else (task.starts, self._update.start_probabilities)
        )
        start = starts[generator.choice(len(starts), p=probabilities)]
        region_key = task.region_keys[start.state_index]
        # Archived states stay in use, since only they lie past an obstacle that the policy cannot yet pass.
        fraction = config.student_fraction if task.is_student else config.teacher_fraction
        fraction = config.entrance_fraction if is_episode else fraction
        snapshot = self._snapshots.sample_snapshot(region_key, fraction, generator)
        self._has_full_history[i] = is_episode or snapshot is not None or not task.is_student
        if snapshot and not is_episode:
            self._pending_recurrent_states[i] = snapshot.recurrent_state
        return _Start(
            snapshot.state if snapshot else EnvState(task.states[start.state_index]),
            start.goal_id,
            is_episode,
            is_representative=self._has_full_history[i] or region_key not in self._snapshots,
        )

    def _update_features(self, env_indices: Ints, *, is_reset: bool) -> list[GraphPosition | None]:
        """Update these envs' features. Return every env's position: None if unsteady or off the graph."""
        values, observer, field = self._env_pool.records["values"], self._observer, self._task.state_map.field
        rows, on_graph = observer.update_envs(
            env_indices,
            self._env_pool.env_cores,
            values,
            self._actions,
            self._get_goal_ids(),
            is_reset=is_reset,
        )
        if self._released_coder:
            self._released_coder.update_tiles(
                env_indices, is_reset, values, observer.sprite_tables, observer.paths, self._actions
            )
        columns = field.distances[rows], field.branch_offsets[rows], observer.cells[:, Y + 1 :]
        positions = map(GraphPosition, *(column.tolist() for column in columns), strict=True)
        return [each if found else None for each, found in zip(positions, on_graph.tolist(), strict=True)]
