"""`msxrl eval`."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import tyro
from rich.console import Console
from rich.progress import track

from pyagent.cli.arguments import GameOptions, parse_arguments, print_result
from pyagent.emulator.client import Emulator, Setup
from pyagent.envs.starts import ROUTE_FILE
from pyagent.errors import InputError
from pyagent.evaluation.goals import GOAL_MODES, MIN_ROOM_DISTANCE, GoalEvaluator, GoalMode, GoalScore
from pyagent.evaluation.runner import MAX_RANDOM_EPISODES, Evaluation
from pyagent.evaluation.statistics import (
    Scores,
    StageScore,
    compute_scores,
    format_game_score,
    format_interval,
)
from pyagent.files import create_output_directory
from pyagent.goals.goal_map import GoalMap
from pyagent.movies.origin import find_run_directory, setup_for
from pyagent.policy import Policy

_MAX_ENDINGS_SHOWN = 6


@dataclass(frozen=True)
class EvalOptions(GameOptions):
    """Score a policy: from power-on, or on one stage until its exit or the first death."""

    policy: tyro.conf.Positional[Path]
    """An .onnx file from `msxrl train`."""
    episodes: int = 100
    """How many episodes to play."""
    stage: int | None = None
    """Play only this stage."""
    seed: int = 0
    """The same seed gives the same episodes."""
    run: Path | None = None
    """The run that supplies the ROM and the route to --stage. The default is the policy's own run."""
    movies: Path | None = None
    """An empty directory for the episodes' movies. The default is a new one under runs/."""
    forget: bool = False
    """Zero the policy's recurrent state at every step, to measure how much it depends on it."""
    goals: bool = False
    """Score random goals instead: from pixels alone, assisted by the planner, and given a wrong goal."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(EvalOptions, "eval", arguments)
    if options.episodes < 1 or options.seed < 0:
        raise InputError(
            f"expected --episodes >= 1 and --seed >= 0, got {options.episodes} and {options.seed}"
        )
    if options.goals and (options.movies or options.forget):
        raise InputError("--goals cannot be combined with --movies or --forget")
    if options.movies and any(options.movies.glob("episode-*.movie")):
        raise InputError(f"--movies {options.movies} already holds movies, which would be overwritten")
    policy = Policy.load(options.policy)
    run_directory = find_run_directory(options.policy, options.run)
    setup = setup_for(policy.metadata, options.setup, run_directory)
    (_evaluate_goals if options.goals else _evaluate_episodes)(policy, setup, options)
    return 0


def format_scores(scores: Scores) -> str:
    interval = format_interval(scores.interval)
    if scores.unfinished or scores.success_rate is None:
        successes = (
            f"{scores.success_count} of the {scores.finished_count} finished succeeded "
            f"({interval}, allowing for any outcome of the unfinished)"
            if scores.finished_count
            else "none finished, so the success rate is unknown"
        )
        summary = (
            f"{scores.episodes} episodes, {scores.unfinished} unfinished: {successes}; "
            f"at least {scores.stages_cleared_lower_bound:.2f} stages cleared"
        )
    else:
        summary = (
            f"{scores.episodes} episodes: success {scores.success_rate:.0%} ({interval}), "
            f"{scores.mean_stages_cleared:.2f} stages cleared, return {scores.mean_return:.1f}"
        )
    endings = [
        f"  {ending.episodes} ended in stage {ending.stage}, room {ending.room}: {ending.reason}"
        for ending in scores.endings[:_MAX_ENDINGS_SHOWN]
    ]
    if game_score := format_game_score(scores):
        summary += f"\n  {game_score}"
    return "\n".join([summary, *map(_format_stage_score, scores.stages), *endings])


def _format_stage_score(score: StageScore) -> str:
    key_rate = f", key taken in {score.key_rate:.0%}" if score.key_rate else ""
    return (
        f"  stage {score.stage}: {score.cleared} of {score.reached} cleared, {_format_rate(score)}{key_rate}"
    )


def _format_rate(score: StageScore | GoalScore) -> str:
    """With unfinished episodes the rate is biased, so only the interval is shown."""
    rate = f"{score.unfinished} unfinished" if score.unfinished else f"{score.success_rate:.0%}"
    return f"{rate} ({format_interval(score.interval)})"


def _evaluate_episodes(policy: Policy, setup: Setup, options: EvalOptions) -> None:
    open_evaluation = partial(Evaluation, policy, setup, options.episodes, options.stage)
    with closing(_open_with_route(open_evaluation, options)) as evaluation:
        if evaluation.warning:
            print(evaluation.warning, file=sys.stderr)
        movie_directory = options.movies or create_output_directory("eval")
        results = []
        episodes = evaluation.play(options.episodes, options.seed, forget=options.forget)
        for result, movie in _show_progress(episodes, "Playing", options.episodes):
            movie.save(movie_directory / result.movie_name)
            results.append(result)
        needs_baseline = evaluation.game.has_score and options.stage is None
        random_count = min(options.episodes, MAX_RANDOM_EPISODES) if needs_baseline else 0
        random_episodes = evaluation.play_random(random_count, options.seed)
        random_results = list(_show_progress(random_episodes, "Playing at random", random_count))
    scores = compute_scores(results, random_results)
    from_state = policy.metadata.plays_from_state
    heading = "Playing from game state, and not from pixels.\n" if from_state else ""
    fields = {"plays_from": "game_state" if from_state else "pixels", "movies": movie_directory}
    text = f"{heading}{format_scores(scores)}\nMovies: {movie_directory}"
    print_result(options.json, scores.model_dump() | fields, text)


def _evaluate_goals(policy: Policy, setup: Setup, options: EvalOptions) -> None:
    with Emulator.launch(setup) as emulator:
        stages = list(GoalMap.from_policy(policy, emulator.game.columns).stages)
    if options.stage not in (None, *stages):
        raise InputError(
            f"the policy has learnt goals in stages {', '.join(map(str, stages))}, and not in {options.stage}"
        )
    totals: dict[GoalMode, Counter[str]] = {mode: Counter() for mode in GOAL_MODES}
    stage_results: list[dict[str, object]] = []
    lines = [f"{options.episodes} goals in each stage, at least {MIN_ROOM_DISTANCE} rooms away:"]
    for stage in stages if options.stage is None else [options.stage]:
        stage_results.append({"stage": stage})
        open_evaluator = partial(GoalEvaluator, policy, setup, options.episodes, stage)
        with closing(_open_with_route(open_evaluator, options)) as evaluator:
            for mode in GOAL_MODES:
                episodes = evaluator.play(options.episodes, options.seed, mode)
                reasons = Counter(_show_progress(episodes, f"Stage {stage}, {mode}", options.episodes))
                totals[mode] += reasons
                score = GoalScore.from_reasons(reasons)
                stage_results[-1][mode] = score.model_dump()
                lines.append(f"  stage {stage}, {mode.replace('_', ' ')}: {_format_rate(score)}")
    by_mode = {str(mode): GoalScore.from_reasons(reasons).model_dump() for mode, reasons in totals.items()}
    result = by_mode.pop("pixels_only") | by_mode | {"stages": stage_results}
    print_result(options.json, result, "\n".join(lines))


def _open_with_route[T](open_evaluator: Callable[[Path | None], T], options: EvalOptions) -> T:
    """Without --run, a bundled route comes first, so that all policies start from the same state."""
    try:
        return open_evaluator(options.run)
    except InputError:
        run_directory = None if options.run else find_run_directory(options.policy)
        if not run_directory or not (run_directory / ROUTE_FILE).is_file():
            raise
    return open_evaluator(run_directory)


def _show_progress[Item](items: Iterable[Item], label: str, total: int) -> Iterable[Item]:
    console = Console(stderr=True)
    return track(items, label, total, console=console, transient=True, disable=not console.is_terminal)
