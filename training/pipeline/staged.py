"""The default method: explore, teach and distil, stage by stage, then consolidate."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from training.algorithms.ppo import Ppo, compute_learning_rate
from training.curriculum.statistics import StageStatistics
from training.exploration.explorer import Explorer
from training.pipeline.context import TrainingContext
from training.pipeline.pixel_ppo import run_ppo_updates
from training.pipeline.resume import SCHEDULE_PART
from training.pipeline.scheduler import StageScheduler
from training.pipeline.teacher_student import TeacherStudentTrainer
from training.run.rows import Phase
from training.trainer import Callback

_ROLLOUTS_PER_STATUS = 50


def train_staged(context: TrainingContext, explorer: Explorer) -> None:
    explorer.import_bundled_route()
    pipeline = StagedPipeline(context, explorer)
    context.begin()
    pipeline.run()


class StagedPipeline(Callback):
    """An iteration may add a stage, and then trains the teacher and the student on all stages so far."""

    def __init__(self, context: TrainingContext, explorer: Explorer) -> None:
        settings, budget = context.settings, context.budget
        self._context, self._explorer, self._config = context, explorer, settings.schedule
        self.teacher_student = TeacherStudentTrainer(context, explorer)
        self._stages = self.teacher_student.stages
        self._fallback_ppo = Ppo(context.network, settings.ppo, context.generator)
        last_stage = context.game.stages[1] if settings.last_stage is None else settings.last_stage
        self._scheduler = StageScheduler(self._config, budget, last_stage)
        self._active_stage: int | None = None  # whose teaching and distillation a resumed run continues
        self._expansions: dict[int, Iterator[None]] = {}  # those that a limit has interrupted, by stage
        self._has_unsaved_search = False
        self._has_trained_student = False
        context.trainer.register_part(SCHEDULE_PART, self)
        context.trainer.callbacks.append(self)

    def state_dict(self) -> dict[str, Any]:
        return {"under_way": self._active_stage, "expanding": list(self._expansions)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._active_stage = state["under_way"]
        for stage in state.get("expanding", ()):
            self._expansions.setdefault(stage, self._explorer.expand_graph(stage))

    def on_checkpoint(self, steps: int) -> None:
        if self._has_unsaved_search:
            self._explorer.save()
            self._has_unsaved_search = False

    def run(self) -> None:
        context = self._context
        self._stages.rebuild_saved_stages()
        if self._active_stage in self._stages:
            self._teach_and_distil(self._active_stage)
        while self._scheduler.remaining:
            self._run_iteration()
        self._consolidate_student()
        if self._has_trained_student or not context.selector.path.exists():
            context.validate_policy()
        context.trainer.save_new_steps()
        if not context.budget.deadline.interrupted:
            self._explorer.publish()

    def prepare_stage(self, stage: int) -> bool:
        """Crosses `stage`, expands its graph and builds its tasks. Returns whether that succeeded."""
        trainer, explorer = self._context.trainer, self._explorer
        if not self._is_crossed(stage):
            trainer.start_phase(Phase.EXPLORE, f"exploring stage {stage}")
            self._run_search(explorer.search(), self._config.search_fraction, lambda: self._is_crossed(stage))
        if not self._is_crossed(stage):
            return False
        return self._expand_graph(stage)

    def _expand_graph(self, stage: int) -> bool:
        """Starts or continues the expansion, then builds the tasks. Returns whether the stage has any."""
        self._context.trainer.start_phase(Phase.EXPLORE, f"expanding the graph of stage {stage}")
        rollouts = self._expansions.setdefault(stage, self._explorer.expand_graph(stage))
        if not self._run_search(rollouts, self._config.expansion_fraction, lambda: False):
            del self._expansions[stage]
        if has_tasks := self._stages.build_tasks(stage):
            self._explorer.publish()
        return has_tasks

    def _find_new_stage(self) -> int | None:
        archive, trained_stages = self._explorer.archive, self._stages.statistics["teacher"]
        stage = max(trained_stages, default=min(archive.stages) - 1) + 1
        while stage not in archive.entrances and stage < archive.frontier:
            stage += 1
        last_stage = self._context.settings.last_stage
        is_excluded = (last_stage is not None and stage > last_stage) or (
            stage > archive.frontier and archive.winner
        )
        return None if trained_stages and is_excluded else stage

    def _run_iteration(self) -> None:
        stage, teachers = self._find_new_stage(), self._stages.statistics["teacher"]
        successes = [each.success for each in teachers.values()]
        if (
            stage is not None
            and self._scheduler.should_start_stage(stage, successes)
            and self.prepare_stage(stage)
        ):
            self._teach_and_distil(stage)
        elif self._scheduler.remaining and teachers:
            # A branch that the graph still lacks could never be learnt.
            for incomplete_stage in sorted(self._expansions.keys() & teachers.keys()):
                self._expand_graph(incomplete_stage)
            self._teach_and_distil(None)
        elif self._scheduler.remaining:
            self._run_fallback_ppo()

    def _teach_and_distil(self, stage: int | None) -> None:
        """The phases of a new `stage` favour it, and end early at their targets."""
        context, config, scheduler = self._context, self._config, self._scheduler
        self._active_stage, subject = stage, "every stage" if stage is None else f"stage {stage}"
        teachers, students = self._stages.statistics["teacher"], self._stages.statistics["student"]

        def has_reached(statistics: StageStatistics, success: float, damage: float) -> bool:
            is_measured = statistics.life_count >= config.min_lives
            return is_measured and statistics.success >= success and statistics.damage <= damage

        context.trainer.start_phase(Phase.TEACH, f"teaching {subject}")
        is_at_limit = scheduler.create_iteration_limit(stage, student=False)
        targets = config.teacher_target_success, config.teacher_target_damage
        self.teacher_student.train_teacher(
            stage,
            lambda: is_at_limit() or (stage is not None and has_reached(teachers[stage], *targets)),
            lambda: scheduler.teacher_learning_rate_fraction,
        )
        if scheduler.remaining:
            context.trainer.start_phase(Phase.DISTIL, f"distilling {subject}")
            is_at_limit = scheduler.create_iteration_limit(stage, student=True)
            target = 0 if stage is None else teachers[stage].success - config.student_success_margin
            self._has_trained_student = True
            self.teacher_student.train_student(
                stage,
                lambda: (
                    is_at_limit() or (stage is not None and has_reached(students[stage], target, math.inf))
                ),
            )
            self._validate_if_due()
        if not context.budget.deadline.interrupted:
            self._active_stage = None

    def _consolidate_student(self) -> None:
        budget = self._context.budget
        if self._stages.statistics["student"] and (amount := budget.remaining):
            self._context.trainer.start_phase(Phase.DISTIL, "consolidating every stage")
            self._has_trained_student = True
            self.teacher_student.train_student(
                None,
                lambda: False,
                lambda: max(self._config.final_learning_rate_fraction, budget.remaining / amount),
            )

    def _run_fallback_ppo(self) -> None:
        context = self._context
        context.trainer.start_phase(Phase.PPO, "PPO from pixels, while the search has found no exit")
        is_at_limit = self._scheduler.create_limit(self._config.student_fraction)
        self._has_trained_student = True
        for _ in run_ppo_updates(
            context,
            self._fallback_ppo,
            lambda _: compute_learning_rate(context.settings.ppo, context.budget.run_progress),
        ):
            if is_at_limit():
                break
        self._validate_if_due()

    def _validate_if_due(self) -> None:
        if self._context.selector.path.exists():
            self._context.validate_if_due()
        else:
            self._context.validate_policy()

    def _is_crossed(self, stage: int) -> bool:
        archive = self._explorer.archive
        return stage in archive.entrances and (archive.frontier > stage or archive.winner is not None)

    def _run_search(self, rollouts: Iterator[None], fraction: float, is_done: Callable[[], bool]) -> bool:
        """Returns whether it stopped before `rollouts` ended."""
        context, explorer = self._context, self._explorer
        is_at_limit = self._scheduler.create_limit(fraction)
        counted_steps = explorer.steps
        for index, _ in enumerate(rollouts):
            self._has_unsaved_search = True
            if index % _ROLLOUTS_PER_STATUS == 0:
                context.status["search"] = explorer.describe_frontier()
                context.trainer.record_metrics(
                    {
                        "search/stages_cleared": explorer.stages_cleared,
                        "search/cells": len(explorer.archive.entries),
                    }
                )
            context.trainer.count_steps(explorer.steps - counted_steps)
            counted_steps = explorer.steps
            if is_at_limit() or is_done():
                return True
        return False
