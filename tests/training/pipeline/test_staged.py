from unittest.mock import MagicMock

from training.config.settings import Settings
from training.pipeline import staged
from training.run.budget import Budget, Deadline


def test_an_expansion_that_its_limit_cut_short_continues_in_later_iterations(monkeypatch):
    monkeypatch.setattr(staged, "TeacherStudentTrainer", MagicMock())
    monkeypatch.setattr(staged, "Ppo", MagicMock())
    explorer, context = MagicMock(steps=0), MagicMock(settings=Settings(last_stage=0))
    explorer.archive.configure_mock(stages={0: {}}, entrances={0: None}, frontier=1)
    context.budget = Budget(Deadline(), 1000, lambda: explorer.steps)

    def expand_graph(stage):
        for _ in range(200):
            explorer.steps += 1
            yield

    explorer.expand_graph = expand_graph
    pipeline, history = staged.StagedPipeline(context, explorer), []
    stages = pipeline.teacher_student.stages
    stages.statistics = {"teacher": {0: MagicMock(success=1)}, "student": {}}
    pipeline.prepare_stage(0)
    for _ in range(4):
        history.append((explorer.steps, pipeline.state_dict()["expanding"]))
        pipeline._run_iteration()
    assert history == [(84, [0]), (160, [0]), (200, []), (200, [])]
    assert stages.build_tasks.call_count == 3
