"""`msxrl train`: learn, then evaluate and report."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pyagent.errors import EmulatorLost
from pyagent.evaluation.runner import MAX_PARALLEL_ENVS, Evaluation
from pyagent.evaluation.statistics import Scores, compute_scores
from pyagent.files import write_atomically
from pyagent.policy import Policy
from training.config.settings import Settings
from training.preflight import launch_training, uses_staged_method
from training.run.budget import Deadline
from training.run.directory import EVALUATION_DIRECTORY, STATE_POLICY_FILE
from training.run.events import EventCode

if TYPE_CHECKING:
    from training.pipeline.context import TrainingContext

# Of the time that remains after training. With no time limit, the report's replays get the seconds.
_REPORT_FRACTION, _MAX_REPORT_SECONDS = 0.3, 120.0


class TrainResult(NamedTuple):
    run: Path
    policy: Path
    state_policy: Path | None  # the teacher, which plays from game state
    report: Path
    steps: int  # of the whole run
    steps_per_second: float  # while this invocation trained
    scores: Scores | None  # None after an interruption, or if the evaluation would not start


def train(settings: Settings, deadline: Deadline) -> TrainResult:
    with launch_training(settings, deadline) as launch, ExitStack() as stack:
        explorer = None
        if uses_staged_method(settings, launch.game):
            explorer = stack.enter_context(closing(launch.create_explorer()))
            explorer.request_bundled_route()
        # torch takes seconds to import, during which an emulator replays the route.
        from training.pipeline.context import open_context
        from training.pipeline.pixel_ppo import train_pixel_ppo
        from training.pipeline.staged import train_staged

        context = stack.enter_context(open_context(settings, launch))
        start_seconds = deadline.elapsed_seconds
        if explorer:
            train_staged(context, explorer)
            explorer.close()
        else:
            train_pixel_ppo(context)
        steps_per_second = context.budget.get_step_count() / (deadline.elapsed_seconds - start_seconds)
        context.close()  # frees the workers' cores and memory
        scores = None if deadline.interrupted else _evaluate_policy(context, deadline)
        path, steps = context.directory.path, context.trainer.steps
        context.log_event(EventCode.RUN_SAVED, f"saved at {steps:,} steps; resume with --run {path}")
        from training.report.page import write_report  # matplotlib would delay the first step

        report_seconds = min(deadline.remaining_seconds, _MAX_REPORT_SECONDS)
        report = write_report(path, settings.setup if report_seconds else None, report_seconds)
        state_policy = path / STATE_POLICY_FILE if (path / STATE_POLICY_FILE).exists() else None
        return TrainResult(path, context.selector.path, state_policy, report, steps, steps_per_second, scores)


def _evaluate_policy(context: TrainingContext, deadline: Deadline) -> Scores | None:
    """Plays one episode on each emulator, so that the deadline truncates all at the same step."""
    settings, directory = context.settings, context.directory
    context.log_event(EventCode.PHASE_EVALUATE, f"evaluating {context.selector.path.name}")
    report_seconds = min(_REPORT_FRACTION * deadline.remaining_seconds, _MAX_REPORT_SECONDS)
    policy = Policy.load(context.selector.path)

    def should_stop() -> bool:
        return deadline.remaining_seconds <= report_seconds

    try:
        with closing(
            Evaluation(policy, settings.setup, MAX_PARALLEL_ENVS, settings.stage, directory.route_path)
        ) as evaluation:
            # The baseline is first, since a good policy could use all of the time.
            random_count = MAX_PARALLEL_ENVS if evaluation.game.weights["score"] > 0 else 0
            random_results = list(evaluation.play_random(random_count, settings.seed, should_stop))
            episodes = list(evaluation.play(MAX_PARALLEL_ENVS, settings.seed, should_stop))
    except EmulatorLost as error:
        context.log_event(
            EventCode.EVALUATION_FAILED, f"the policy is saved, but its evaluation would not start: {error}"
        )
        return None
    output_directory = directory.path / EVALUATION_DIRECTORY
    shutil.rmtree(output_directory, ignore_errors=True)
    for result, movie in episodes:
        movie.save(output_directory / result.movie_name)
    scores = compute_scores([result for result, _ in episodes], random_results)
    write_atomically(output_directory / "scores.json", scores.model_dump_json(indent=1).encode())
    return scores
