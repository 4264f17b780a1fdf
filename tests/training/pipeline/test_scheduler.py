import pytest

from training.config.schedule import ScheduleConfig
from training.pipeline.scheduler import StageScheduler
from training.run.budget import Budget, Deadline


class SimulatedRun:
    """A game of four stages, whose iterations may take 100 steps."""

    def __init__(self, step_limit):
        self.steps = 0
        config = ScheduleConfig(steps_per_stage=100, consolidation_fraction=0, min_phase_fraction=0)
        self.scheduler = StageScheduler(config, Budget(Deadline(), step_limit, lambda: self.steps), 3)

    def measure_phase(self, stage, *, student):
        is_at_limit, initial_steps = self.scheduler.create_iteration_limit(stage, student=student), self.steps
        while not is_at_limit():
            self.steps += 1
        return self.steps - initial_steps


@pytest.mark.parametrize(
    ("step_limit", "stage", "expected"),
    [(4000, 0, 450), (4000, 2, 900), (4000, None, 75), (400, 0, 75), (40, 0, 30)],
)
def test_the_teacher_gets_its_share_of_the_budget_or_the_minimum(step_limit, stage, expected):
    assert SimulatedRun(step_limit).measure_phase(stage, student=False) == pytest.approx(expected, abs=1)


def test_a_short_budget_leaves_the_student_its_share():
    run = SimulatedRun(40)
    assert [run.measure_phase(0, student=student) for student in (False, True)] == [30, 10]


@pytest.mark.parametrize(
    ("step_limit", "success", "expected"),
    [(400, 0, True), (200, 0.4, False), (200, 0.6, True), (40, 1, False)],
)
def test_a_budget_that_cannot_cover_every_stage_stays_on_a_blocking_one(step_limit, success, expected):
    assert SimulatedRun(step_limit).scheduler.should_start_stage(1, [success]) is expected


@pytest.mark.parametrize(("steps", "expected"), [(0, 1), (600, 1), (800, 0.5), (1000, 0.05)])
def test_the_teachers_learning_rate_falls_at_the_end(steps, expected):
    run = SimulatedRun(1000)
    run.steps = steps
    assert run.scheduler.teacher_learning_rate_fraction == pytest.approx(expected)
