"""The tasks of an experiment, and the stored archive and teacher that they start from."""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Literal

import psutil

from pyagent.emulator.client import Emulator
from pyagent.envs.starts import play_to_start
from pyagent.errors import MsxError
from pyagent.evaluation.runner import Evaluation
from pyagent.movie import Header, Movie
from pyagent.policy import Policy
from training.config.settings import Settings
from training.curriculum.statistics import StageStatistics
from training.exploration.explorer import Explorer
from training.launch import launch_run
from training.models.onnx_io import load_weights
from training.pipeline.context import TrainingContext, open_training
from training.pipeline.scheduler import StageScheduler
from training.pipeline.teacher_student import TeacherStudentTrainer
from training.run.budget import Deadline
from training.run.directory import STATE_POLICY_FILE
from training.run.rows import Phase

type TaskName = Literal["search", "teacher", "distil"]
type Metrics = dict[str, float]
_MAX_ARCHIVE_STEPS = 5_000_000


class Experiment:
    """One stage of one game. What the tasks start from is made once, with the `base` settings."""

    def __init__(
        self,
        base: Settings,
        stage: int,
        route: Path | None,
        episode_count: int,
        teacher_steps: int,
        output: Path,
        target: float | None = None,
    ) -> None:
        """A learning trial stops early when its success in training reaches `target`."""
        self.episode_count, self.teacher_steps, self.target = episode_count, teacher_steps, target
        self._base, self._stage = base, stage
        with Emulator.launch(base.setup) as emulator:
            self._entrance = Movie(Header.from_emulator(emulator), play_to_start(emulator, stage, route))
            identity = (
                self._entrance.inputs
                + (emulator.game.model_dump_json() + repr(self._entrance.header)).encode()
            )
            self.directory = (
                output / f"{emulator.game.name}-stage-{stage}-{hashlib.sha1(identity).hexdigest()[:8]}"
            )

    def run_task(self, task: TaskName, settings: Settings) -> Metrics:
        runners: dict[TaskName, Callable[[Settings], Metrics]] = {
            "search": self._run_search,
            "teacher": self._run_teacher,
            "distil": self._run_distillation,
        }
        with tempfile.TemporaryDirectory(prefix="openmsx-rl-trial-") as directory:
            return runners[task](settings.model_copy(update={"run": Path(directory) / "run"}))

    def _run_search(self, settings: Settings, *, expand_graph: bool = False) -> Metrics:
        """`success` is what a replay of the route from power-on shows."""
        assert settings.steps
        deadline = Deadline()
        with launch_run(settings, deadline) as launch, closing(launch.create_explorer()) as explorer:
            launch.run.begin(lambda: None)
            self._entrance.save(entrance_path := launch.run.directory.path / "entrance.movie")
            explorer.import_movie(entrance_path)
            initial_steps, start_time = explorer.steps, time.monotonic()
            for _ in explorer.search():
                _raise_if_interrupted(deadline)
                if (
                    explorer.archive.frontier > self._stage
                    or explorer.steps - initial_steps >= settings.steps
                ):
                    break
            steps, seconds = explorer.steps - initial_steps, time.monotonic() - start_time
            success = explorer.publish().stages_cleared > self._stage - launch.game.stages[0]
            if expand_graph:
                if not success:
                    raise MsxError(f"the search did not cross stage {self._stage} in {steps:,} steps")
                for _ in explorer.expand_graph(self._stage):
                    _raise_if_interrupted(deadline)
                explorer.save()
            return {"success": success, "steps": steps, "steps/s": steps / seconds} | self._measure_exit(
                explorer
            )

    def _measure_exit(self, explorer: Explorer) -> Metrics:
        """The first resource at the exit is 0 if the search has found none."""
        entry = explorer.archive.winner or explorer.archive.entrances.get(self._stage + 1)
        return {f"{name} at exit": entry.resources[0] if entry else 0 for name in explorer.game.resources[:1]}

    def _run_teacher(self, settings: Settings, *, ignore_target: bool = False) -> Metrics:
        with self._open_stage(settings) as (context, trainer):
            scheduler = StageScheduler(
                settings.schedule.model_copy(update={"consolidation_fraction": 0}), context.budget, 0
            )
            costs = _measure_phase(
                context,
                Phase.TEACH,
                lambda stop: trainer.train_teacher(
                    None, stop, lambda: scheduler.teacher_learning_rate_fraction
                ),
                trainer.stages.statistics["teacher"][self._stage],
                None if ignore_target else self.target,
            )
            return self._score_policy(context, trainer.export_state_policy()) | costs

    def _run_distillation(self, settings: Settings) -> Metrics:
        name = f"teacher-{self.teacher_steps}"
        teacher_run = self._get_stored_run(
            name, self.teacher_steps, partial(self._run_teacher, ignore_target=True)
        )
        with self._open_stage(settings) as (context, trainer):
            trainer.load_teacher(load_weights(teacher_run / STATE_POLICY_FILE))
            budget, final_rate = context.budget, settings.schedule.final_learning_rate_fraction
            costs = _measure_phase(
                context,
                Phase.DISTIL,
                lambda stop: trainer.train_student(
                    None, stop, lambda: max(final_rate, 1 - budget.run_progress)
                ),
                trainer.stages.statistics["student"][self._stage],
                self.target,
            )
            return self._score_policy(context, context.export_policy()) | costs

    def _score_policy(self, context: TrainingContext, model: bytes) -> Metrics:
        """The episodes of `msxrl eval --stage`."""
        context.close()
        setup, route = context.settings.setup, context.directory.route_path
        with closing(Evaluation(Policy(model), setup, self.episode_count, self._stage, route)) as evaluation:
            results = [result for result, _ in evaluation.play(self.episode_count, seed=0) if result.finished]
        return {
            "success": fmean(result.succeeded for result in results),
            "stuck": fmean(result.reason == "stuck" for result in results),
        }

    @contextmanager
    def _open_stage(self, settings: Settings) -> Iterator[tuple[TrainingContext, TeacherStudentTrainer]]:
        """Opens a copy of the stored archive, with the stage's tasks built."""
        assert settings.run
        archive_run = self._get_stored_run(
            "archive", _MAX_ARCHIVE_STEPS, lambda base: self._run_search(base, expand_graph=True)
        )
        shutil.copytree(archive_run, settings.run)
        deadline = Deadline()
        with open_training(settings, deadline) as context, closing(context.create_explorer()) as explorer:
            trainer = TeacherStudentTrainer(context, explorer)
            context.begin()
            if not trainer.stages.build_tasks(self._stage):
                _raise_if_interrupted(deadline)
                raise MsxError(f"the stored archive has no path through stage {self._stage}")
            yield context, trainer

    def _get_stored_run(self, name: str, steps: int, create_run: Callable[[Settings], object]) -> Path:
        """The run gets its name only when it is complete."""
        path = self.directory / f"{name}-{self._base.workers}-workers"
        if not path.exists():
            shutil.rmtree(partial_path := path.with_suffix(".partial"), ignore_errors=True)
            create_run(self._base.model_copy(update={"run": partial_path, "steps": steps}))
            partial_path.rename(path)
        return path


def _measure_phase(
    context: TrainingContext,
    phase: Phase,
    train: Callable[[Callable[[], bool]], None],
    statistics: StageStatistics,
    target: float | None,
) -> Metrics:
    """Runs `train` to the budget's end or to `target`. Times count from the first update, after start-up."""
    first_sample: list[float] = []

    def read_counters() -> list[float]:
        return [context.trainer.steps, time.monotonic(), _read_cpu_seconds()]

    def should_stop() -> bool:
        if not first_sample:
            first_sample.extend(read_counters())
        return target is not None and statistics.success >= target

    context.trainer.start_phase(phase, f"{phase}, seed {context.settings.seed}")
    train(should_stop)
    _raise_if_interrupted(context.budget.deadline)
    steps, seconds, cpu_seconds = (
        now - first for now, first in zip(read_counters(), first_sample, strict=True)
    )
    metrics = {
        "success in training": statistics.success,
        "damage in training": statistics.damage,
        "steps/s": steps / seconds if steps else 0.0,
        "CPU ms/step": 1000 * cpu_seconds / steps if steps else 0.0,
    }
    return metrics if target is None else metrics | {"steps": context.trainer.steps, "seconds": seconds}


def _read_cpu_seconds() -> float:
    """Of this process, its workers and their emulators."""
    seconds = time.process_time()
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:2])
    return seconds


def _raise_if_interrupted(deadline: Deadline) -> None:
    """An interrupted trial must not be stored as a result."""
    if deadline.interrupted:
        raise KeyboardInterrupt
