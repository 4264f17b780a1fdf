"""Builds the inputs and the stop rule of a rollout from its plan and its archive entry."""

import random
from collections.abc import Mapping

from pyagent.emulator.game import Game
from pyagent.emulator.protocol import INPUT
from training.config.search import SearchConfig
from training.exploration.actions import RandomActionSampler, sample_log_uniform
from training.exploration.archive import Archive, ArchiveEntry
from training.exploration.propagation import plan_propagation
from training.exploration.strategy import RolloutPlan
from training.exploration.tasks import Guide, RolloutRequest


class RolloutRequestBuilder:
    def __init__(self, game: Game, archive: Archive, config: SearchConfig, generator: random.Random) -> None:
        self._archive = archive
        self._config = config
        self._generator = generator
        self._samplers = {
            use_all_actions: RandomActionSampler(actions, generator, config.rollout)
            for use_all_actions, actions in ((False, game.actions), (True, game.all_actions))
        }

    def build_uniform_request(self, plan: RolloutPlan) -> RolloutRequest:
        """Uniform actions and a fixed length, so that the graph's counts of safe traversals are unbiased."""
        config, generator, sampler = self._config, self._generator, self._samplers[plan.use_all_actions]
        max_wait_steps = config.rollout.max_wait_steps * (
            generator.random() < config.expansion.wait_probability
        )
        inputs = sampler.sample_wait(generator.randint(0, max_wait_steps)) + sampler.sample_inputs(
            plan.step_count
        )
        return RolloutRequest(
            inputs, len(inputs) // INPUT.itemsize, config.rollout, plan.continue_after_death
        )

    def build_guided_request(
        self, entry: ArchiveEntry, inputs_by_cell: Mapping[int, bytes]
    ) -> RolloutRequest:
        """The longest initial wait grows with the selections of `entry`, whose timing may be wrong."""
        config, rollout, generator = self._config.refinement, self._config.rollout, self._generator
        sampler = self._samplers[False]
        max_wait_steps = min(entry.selection_count**2, rollout.max_wait_steps)
        wait_steps = sample_log_uniform(generator, 1, max_wait_steps + 1) - 1
        inputs = sampler.sample_wait(wait_steps) + sampler.sample_inputs(
            rollout.steps, sampler.sample_action_weights()
        )
        noise = config.min_noise * (config.max_noise / config.min_noise) ** generator.random()
        guide = Guide(inputs_by_cell, wait_steps, noise, config.max_noise_steps, generator.getrandbits(32))
        return RolloutRequest(inputs, wait_steps + rollout.steps, rollout, stop_at_damage=True, guide=guide)

    def build_search_request(
        self, plan: RolloutPlan, entry: ArchiveEntry, *, may_extend: bool = True
    ) -> tuple[RolloutRequest, bytes]:
        """Return the request and its action weights."""
        config, generator, sampler = self._config, self._generator, self._samplers[plan.use_all_actions]
        rollout, boss = config.rollout, config.boss
        reuses_weights = (
            entry.selection_count <= rollout.weight_reuse_selections
            and generator.random() < rollout.weight_reuse_probability
        )
        action_weights = sampler.sample_action_weights(entry.action_weights if reuses_weights else b"")
        prefix = b""
        if entry.jump_inputs:
            prefix = sampler.sample_wait(sample_log_uniform(generator, 1, config.fatal_jumps.max_wait_steps))
            prefix += entry.jump_inputs
        hits = self._archive.hit_inputs.get(plan.stage, [])
        reuses_hits = bool(hits and entry.hit_step) and generator.random() < boss.reuse_probability

        def sample_macro() -> bytes:
            if not reuses_hits or generator.random() >= boss.reuse_hold_probability:
                return b""
            step_count = sample_log_uniform(generator, boss.min_reused_steps, boss.max_reused_steps)
            return generator.choice(hits)[-step_count * INPUT.itemsize :]

        spare_steps = rollout.max_extended_steps if rollout.extension_steps else 0
        step_count = plan.step_count + spare_steps
        if not prefix:
            prefix = sampler.sample_wait(generator.randint(0, plan.max_wait_steps))
        inputs = prefix + sampler.sample_inputs(step_count, action_weights, sample_macro)
        request = RolloutRequest(
            inputs,
            len(inputs) // INPUT.itemsize - spare_steps,
            rollout,
            plan.continue_after_death,
            stop_at_damage=not plan.continue_after_death
            and generator.random() < rollout.stop_at_damage_probability,
            # A copy, because the archive changes while the task is in flight.
            known_cells=dict(self._archive.known_cells[plan.stage]) if spare_steps and may_extend else None,
            guide=self._plan_guide(entry) if may_extend else None,
        )
        return request, action_weights

    def _plan_guide(self, entry: ArchiveEntry) -> Guide | None:
        config, generator = self._config.propagation, self._generator
        is_eligible = entry.selection_count <= config.max_selections and not (
            entry.jump_inputs or entry.hit_step
        )
        if not is_eligible or generator.random() >= config.probability:
            return None
        if not (inputs_by_cell := plan_propagation(self._archive, entry, config, generator)):
            return None
        return Guide(
            inputs_by_cell,
            0,
            config.noise,
            self._config.refinement.max_noise_steps,
            generator.getrandbits(32),
        )
