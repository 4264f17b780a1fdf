"""The phases that train the teacher and the student."""

import itertools
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pyagent.errors import InputError
from pyagent.files import write_atomically
from pyagent.policy import STATE_CONTRACT_PREFIX, Observations, PolicyMetadata
from pyagent.state.cells import ROOM, Y
from pyagent.state.features import count_tiles, list_own_variables
from pyagent.state.stored_map import STATE_MAP_KEY, encode_state_map
from training.algorithms.dagger import Distillation
from training.algorithms.q_learning import QLearning
from training.config.learning import REFERENCE_ENV_COUNT, scale_to_env_count
from training.exploration.explorer import Explorer
from training.models.onnx_io import Exporter, load_weights
from training.models.teacher import Teacher
from training.pipeline.context import TrainingContext
from training.pipeline.resume import DISTILLATION_PART, TEACHER_PART
from training.pipeline.stages import PreparedStages
from training.released import teacher as released
from training.run.directory import STATE_POLICY_FILE

_MIN_REPLAY_RATIO = 2.0


class TeacherStudentTrainer:
    def __init__(self, context: TrainingContext, explorer: Explorer) -> None:
        self._context, self._settings = context, context.settings
        game, config = context.game, context.settings.teacher
        self.stages = PreparedStages(context, explorer)
        self.teacher = Teacher(
            len(game.actions), count_tiles(len(list_own_variables(game))), config.temperature
        )
        self._q_learning = QLearning(self.teacher, config, context.generator)
        self._released_teachers: dict[int, released.ReleasedTeacher] = {}
        self._distillation = Distillation(
            context.network,
            self._label_steps,
            len(explorer.updater.cells.names),
            context.generator,
            self._settings.distillation,
            range(ROOM, Y + 1),
        )
        context.trainer.register_part(DISTILLATION_PART, self._distillation)
        if not context.trainer.register_part(TEACHER_PART, self):
            self._load_initial_teacher()

    def state_dict(self) -> dict[str, Any]:
        return {
            "teacher": self.teacher.state_dict(),
            "released_teachers": {
                stage: each.state_dict() for stage, each in self._released_teachers.items()
            },
        } | self.stages.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if "standings" in state:
            state = released.migrate_teachers_part(state)
        self.load_teacher(state["teacher"] or self.teacher.state_dict())
        self._released_teachers = {
            stage: released.ReleasedTeacher(self.teacher.action_count, weights)
            for stage, weights in state["released_teachers"].items()
        }
        self.stages.load_state_dict(state)

    def load_teacher(self, weights: Mapping[str, Tensor]) -> None:
        self.teacher.load_state_dict(weights)
        self._q_learning.reset_online_network()

    def export_state_policy(self) -> bytes:
        exporter, sampler = Exporter(self.teacher), self.stages.create_sampler("teacher", None)
        state_map = sampler.build_state_map(self._context.game, exit_only=True)
        exporter.properties[STATE_MAP_KEY] = encode_state_map(state_map)
        return exporter.export(self._build_teacher_metadata())

    def train_teacher(
        self,
        focus_stage: int | None,
        should_stop: Callable[[], bool],
        get_learning_rate_fraction: Callable[[], float],
    ) -> None:
        """Trains on every prepared stage, and then writes the state policy."""
        context, config, exporter = self._context, self._settings.teacher, Exporter(self.teacher)
        sampler = self.stages.create_sampler("teacher", focus_stage)
        length = scale_to_env_count(config.rollout_length, context.env_count, config.min_rollout_length)
        job = sampler.build_job(context.game, context.build_env_config(frame_stack=1), length, student=False)
        # The learner has one core, and would leave the others idle.
        scaled_ratio = config.replay_ratio * REFERENCE_ENV_COUNT / context.env_count
        replay_ratio = min(config.replay_ratio, max(_MIN_REPLAY_RATIO, scaled_ratio))
        for batch in context.trainer.collect_batches(
            job, lambda: exporter.export(self._build_teacher_metadata()), sampler.build_update
        ):
            self._q_learning.buffer.add_rollout(batch.rollout)
            sample_count = replay_ratio * batch.rollout.steps
            context.trainer.learn(partial(self._q_learning.learn, sample_count, get_learning_rate_fraction()))
            sampler.record_statistics(batch.task_statistics)
            self.stages.report_statistics("teacher")
            if should_stop():
                break
        self._drop_surpassed_teachers()
        write_atomically(context.directory.path / STATE_POLICY_FILE, self.export_state_policy())

    def train_student(
        self,
        focus_stage: int | None,
        should_stop: Callable[[], bool],
        get_learning_rate_fraction: Callable[[], float] = lambda: 1.0,
    ) -> None:
        """Distils every prepared stage. The teacher's buffer gets the student's play, and so its mistakes."""
        context, config = self._context, self._settings.distillation
        sampler = self.stages.create_sampler("student", focus_stage)
        job = sampler.build_job(
            context.game,
            context.build_env_config(),
            config.rollout_length,
            student=True,
            released=bool(self._released_teachers),
        )
        self._distillation.start_phase()
        interval = scale_to_env_count(config.export_interval, context.env_count)
        exports = (None if update % interval else context.export_policy() for update in itertools.count())
        for batch in context.trainer.collect_batches(job, lambda: next(exports), sampler.build_update):
            self._q_learning.buffer.add_rollout(batch.rollout)
            context.trainer.learn(
                partial(self._distillation.learn, batch.rollout, get_learning_rate_fraction())
            )
            sampler.record_statistics(batch.task_statistics)
            self.stages.report_statistics("student")
            if should_stop():
                break

    def _load_initial_teacher(self) -> None:
        """With no checkpoint, start from the run's own state policy, or else from that of --transfer."""
        path, replaced_weights = self._context.directory.path / STATE_POLICY_FILE, {}
        if not path.exists() and self._settings.transfer:
            path = self._settings.transfer.expanduser() / STATE_POLICY_FILE
            replaced_weights = {"position_table": self.teacher.position_table}
        try:
            if path.exists():
                self.load_teacher(load_weights(path) | replaced_weights)
        except RuntimeError as error:
            raise InputError(f"{path} does not hold a teacher that `msxrl train` made: {error}") from error

    def _build_teacher_metadata(self) -> PolicyMetadata:
        metadata = self._context.metadata
        return metadata.model_copy(update={"observation": STATE_CONTRACT_PREFIX + metadata.observation})

    @torch.no_grad()
    def _label_steps(self, observations: Observations) -> Tensor:
        action_values: Tensor = self.teacher(observations)
        scale = self._settings.distillation.teacher_temperature / released.TEMPERATURE
        for stage, teacher in self._released_teachers.items():
            mask = observations["stage"] == stage
            logits, values = teacher(observations["released_tiles"][mask])
            action_values[mask] = values[:, None] + scale * (logits - logits.amax(1, keepdim=True))
        return action_values

    def _drop_surpassed_teachers(self) -> None:
        new, old = self.stages.statistics["teacher"], self.stages.statistics["released"]
        for stage in self._released_teachers.keys() & new.keys():
            if (
                new[stage].life_count >= self._settings.schedule.min_lives
                and new[stage].success >= old[stage].success
            ):
                del self._released_teachers[stage]
