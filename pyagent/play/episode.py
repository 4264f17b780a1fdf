"""One episode in a window, controlled by a policy, by the human, or by both in turn."""

import sys
from pathlib import Path

import numpy as np

from pyagent.emulator.protocol import NO_KEYS, StepResponse
from pyagent.envs.config import EnvConfig
from pyagent.envs.core import EnvCore
from pyagent.evaluation.runner import FIRST_EVALUATION_SEED, create_episode_rng
from pyagent.goals.goal_map import GameState, GoalMap, has_goal_map
from pyagent.goals.planner import Planner
from pyagent.movie import Chunk, Header, Player, Result
from pyagent.movies.recorder import Recorder, record_start_wait
from pyagent.movies.replay import run_boot_sequence
from pyagent.play.console import ConsoleEmulator
from pyagent.policy import Policy, sample_actions
from pyagent.state.inputs import create_pixel_observer, get_observer_factory
from pyagent.video.observations import create_frame_builder


class InteractiveEpisode:
    def __init__(self, console: ConsoleEmulator, policy: Policy | None, seed: int) -> None:
        self._console = console
        self._policy = policy
        self._generator, self._seed = create_episode_rng(seed, 0)
        if policy:
            full = policy.metadata.uses_full_action_space(console)
            options = EnvConfig(
                frameskip=policy.metadata.frameskip,
                full_action_space=full,
                random_start=False,
                observation_version=policy.metadata.observation_version,
            )
        else:
            options = EnvConfig(
                max_steps=0, stuck_steps=0, noop_max=0, random_start=False, observation_version=1
            )
            console.set_human_only()
        self._env_core = EnvCore(console, options)
        # A movie stores frames of version 1, whatever the policy sees.
        self._capture_movie_frame = (
            (lambda: self._env_core.observation[-1])
            if options.observation_version == 1
            else create_frame_builder(console, "grayscale").capture_frame
        )
        self._action_indices = {
            bytes.fromhex(action.keys): n for n, action in enumerate(self._env_core.actions)
        }
        self._policy_player: Player = policy.metadata.player if policy else "policy"
        create_observer = get_observer_factory(policy, console.game) if policy else create_pixel_observer
        self._observe = create_observer(self._env_core)
        self._planner, self._goal_caption = None, ""
        if policy and has_goal_map(policy):
            self._planner = Planner(GoalMap.from_policy(policy, console.game.columns), console.game.phrases)
        self._recorder: Recorder | None = None
        self._stage = console.game.stages[0]
        self.steps = 0
        self.reward = 0.0
        self.reason: str | None = None

    @property
    def result(self) -> Result:
        finished = self.reason == "goal"
        cleared = self._console.game.count_cleared_stages(self._stage, finished)
        return Result(stages_cleared=cleared, finished=finished, reason=self.reason)

    def begin(self, restart: bool, movie: Path | None) -> None:
        """Start from power-on if `restart`, and otherwise from the current state."""
        console = self._console
        boot_chunks = []
        if restart:
            boot_chunks = self._start_from_power_on()
        else:
            console.send_begin(self._seed)
            self._process_response(self._env_core.receive())
        if movie:
            self._recorder = Recorder(
                movie, Header.from_emulator(console, None if restart else console.clone())
            )
            self._recorder.write(*boot_chunks)
            console.show_message(f"Recording to {movie.expanduser().absolute()}")
        if self._policy and (warning := self._policy.metadata.get_frame_rate_warning(console)):
            print(warning, file=sys.stderr)
            console.show_message(warning)

    def play(self) -> None:
        """Returns when the episode has ended."""
        console, env_core, policy = self._console, self._env_core, self._policy
        state = policy.create_initial_state(1) if policy else np.zeros(0, np.float32)
        previous = np.zeros(1, np.int64)
        action, value = 0, 0.0
        while self.reason is None:
            observation = env_core.observation
            # The policy also runs while the human plays, to keep its recurrent state current.
            if policy:
                goal = np.array([self._planner.number if self._planner else 0], np.int64)
                logits, values, state = policy.run(
                    {**self._observe(previous[0]), "goal": goal}, previous, state
                )
                action = int(sample_actions(logits, np.array([self._generator.random()]))[0][0])
                value = float(values[0])
            movie_frame = self._capture_movie_frame() if self._recorder else observation[-1]
            console.send_act(env_core.inputs[action], value)
            if self._recorder:
                self._recorder.flush_if_due()
            response = env_core.receive()
            previous[0] = self._action_indices.get(console.last_input[: len(NO_KEYS)], 0)
            if self._recorder:
                player: Player = "person" if console.is_human_step else self._policy_player
                self._recorder.add(player, console.last_input, movie_frame, console.get_status().checksum)
            self._process_response(response)
            self.steps += 1

    def close(self) -> None:
        if self._recorder:
            self._recorder.close(self.result)

    def _start_from_power_on(self) -> list[Chunk]:
        console = self._console
        console.set_fast_forward(True)
        # A recording of human play can become training data, so it gets one of training's starts.
        boot_chunks = run_boot_sequence(
            console, self._seed if self._policy else self._seed % FIRST_EVALUATION_SEED
        )
        console.set_initial_state()
        self._env_core.send_reset(self._seed)
        response = self._env_core.receive()
        console.set_fast_forward(False)
        self._process_response(response)
        return boot_chunks + record_start_wait(console, response)

    def _process_response(self, response: StepResponse) -> None:
        record = self._console.codec.decode_record(response)
        self.reward += sum(record.rewards.values())
        self._stage = record.values["stage"]
        if record.status:
            self.reason = record.reason
        if self._planner:
            self._update_planner(self._planner, record.values)

    def _update_planner(self, planner: Planner, values: GameState) -> None:
        if self._console.has_instruction:
            planner.set_goals(self._console.pop_instruction(), values)
        else:
            planner.update_goal(values)
        if planner.caption != self._goal_caption:
            self._goal_caption = planner.caption
            self._console.set_goal_caption(planner.caption)
