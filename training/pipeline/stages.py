"""The tasks of each prepared stage, and each policy's results in them."""

from collections.abc import Mapping
from typing import Any, Literal

from pyagent.goals.goal_map import EXIT, GOAL_MAP_KEY, Goal, GoalMap
from pyagent.policy import MAX_GOALS
from training.curriculum.sampler import CurriculumSampler
from training.curriculum.statistics import StageStatistics
from training.curriculum.task_builder import build_goal_map, build_stage_tasks, list_goals
from training.exploration.explorer import Explorer
from training.pipeline.context import TrainingContext

type Role = Literal["teacher", "student", "released"]


class PreparedStages:
    def __init__(self, context: TrainingContext, explorer: Explorer) -> None:
        self._context, self._explorer, self._settings = context, explorer, context.settings
        self.statistics: dict[Role, dict[int, StageStatistics]] = {
            "teacher": {},
            "student": {},
            "released": {},
        }
        self._goals: list[tuple[int, Goal]] = []  # with their stages; the first has the id 1
        self._saved_statistics: dict[int, dict[Role, Any]] = {}  # also of stages that are yet to be rebuilt
        cells = explorer.updater.cells
        self._goal_map = GoalMap(units=dict(zip(cells.names, cells.units.tolist(), strict=True)))

    def __contains__(self, stage: int | None) -> bool:
        return stage in self.statistics["teacher"]

    def state_dict(self) -> dict[str, Any]:
        statistics = {
            stage: {role: by_stage[stage].state_dict() for role, by_stage in self.statistics.items()}
            for stage in self.statistics["teacher"]
        }
        return {
            "goals": [[stage, *goal] for stage, goal in self._goals],
            "statistics": self._saved_statistics | statistics,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        # After a rollback, goals keep the ids that they have been given since the checkpoint.
        self._goals = self._goals or [(stage, Goal(*goal)) for stage, *goal in state["goals"]]
        self._saved_statistics = state["statistics"]
        for stage in self.statistics["teacher"]:
            self._restore_statistics(stage)

    def rebuild_saved_stages(self) -> None:
        for stage in list(self._saved_statistics):
            self.build_tasks(stage)

    def build_tasks(self, stage: int) -> bool:
        """Builds the stage's tasks from the present graph. Fails if it has no path, or time runs out."""
        context, explorer, config = self._context, self._explorer, self._settings.curriculum
        if self._settings.goals:
            new_goals = [
                (stage, goal) for goal in list_goals(explorer, stage) if (stage, goal) not in self._goals
            ]
            self._goals += new_goals[: MAX_GOALS - 1 - len(self._goals)]
        goals = {0: EXIT} | {
            id_: goal for id_, (goal_stage, goal) in enumerate(self._goals, 1) if goal_stage == stage
        }
        stage_tasks = build_stage_tasks(
            explorer, stage, goals, context.generator, context.budget.is_out_of_time, config
        )
        if stage_tasks is None:
            return False
        self._saved_statistics = self.state_dict()["statistics"]
        for by_stage in self.statistics.values():
            by_stage[stage] = StageStatistics(stage_tasks, config)
        self._restore_statistics(stage)
        if self._settings.goals:
            self._goal_map.stages[stage] = build_goal_map(
                explorer, stage, {id_: goals[id_] for id_ in stage_tasks.tasks}
            )
            context.exporter.properties[GOAL_MAP_KEY] = self._goal_map.model_dump_json()
        return True

    def create_sampler(self, role: Role, focus_stage: int | None) -> CurriculumSampler:
        entrances = self._explorer.archive.entrances
        resources = dict(zip(self._context.game.resources, entrances[min(entrances)].resources, strict=False))
        # Games differ in whether `lives` counts the present one, which hardly changes the stages' weights.
        life_count = 1 + min(max(resources.get("lives", 0), 0), 9)
        return CurriculumSampler(
            self.statistics[role],
            self._settings.curriculum,
            life_count=life_count,
            focus_stage=focus_stage,
            penalty_stages=self.statistics["teacher"],
        )

    def report_statistics(self, role: Role) -> None:
        results = {stage: (each.success, each.damage) for stage, each in self.statistics[role].items()}
        for stage, (success, damage) in results.items():
            self._context.trainer.record_metrics(
                {f"{role}/success_{stage}": success, f"{role}/harm_{stage}": damage}
            )
        self._context.status[role] = ", ".join(
            f"stage {stage} {success:.0%} (damage {damage:.0%})"
            for stage, (success, damage) in results.items()
        )

    def _restore_statistics(self, stage: int) -> None:
        for role, state in self._saved_statistics.get(stage, {}).items():
            self.statistics[role][stage].load_state_dict(state)
