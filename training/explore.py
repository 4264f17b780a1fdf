"""`msxrl explore`: the search alone."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from training.config.settings import ExploreSettings
from training.exploration.explorer import Explorer
from training.launch import launch_run
from training.run.budget import Budget, Deadline
from training.run.context import SAVE_INTERVAL_SECONDS, Run
from training.run.events import EventCode

_DISPLAY_INTERVAL_SECONDS = 0.5


class ExploreResult(NamedTuple):
    stages_cleared: int
    finished: bool
    steps: int  # of the whole run
    steps_per_second: float  # of this invocation
    seconds: float
    cells: int
    movie: Path


def explore(
    settings: ExploreSettings, deadline: Deadline, demonstrations: Sequence[Path] = ()
) -> ExploreResult:
    with launch_run(settings, deadline) as launch, closing(launch.create_explorer()) as explorer:
        run = launch.run
        for movie in demonstrations:
            explorer.import_movie(movie)
        run.begin(explorer.save)
        run.events.write(EventCode.SEARCH_STARTED, f"exploring {launch.game.title} in {run.directory.path}")
        steps_per_second = _run_search(explorer, run, settings.steps)
        explorer.save()
        route = explorer.publish()
        if not route.finished:
            run.events.write(EventCode.SEARCH_STOPPED, f"the search stopped {explorer.describe_frontier()}")
        return ExploreResult(
            route.stages_cleared,
            route.finished,
            explorer.steps,
            steps_per_second,
            deadline.elapsed_seconds,
            len(explorer.archive.entries),
            explorer.route_path,
        )


def _run_search(explorer: Explorer, run: Run, step_limit: int | None) -> float:
    """Searches until the game is finished or the budget is spent. Returns the steps a second."""
    initial_steps, published_stage_count = explorer.steps, explorer.stages_cleared
    budget = Budget(run.deadline, step_limit, lambda: explorer.steps - initial_steps)
    start_seconds = save_seconds = display_seconds = run.deadline.elapsed_seconds

    def compute_rate() -> float:
        return budget.get_step_count() / (run.deadline.elapsed_seconds - start_seconds)

    for _ in explorer.search():
        if not budget.remaining:
            break
        now = run.deadline.elapsed_seconds
        if now - display_seconds >= _DISPLAY_INTERVAL_SECONDS:
            display_seconds = now
            steps = f"{explorer.steps:,} ({compute_rate():,.0f} a second)"
            run.display.show_status({"search": explorer.describe_frontier(), "steps": steps}, budget)
        if now - save_seconds >= SAVE_INTERVAL_SECONDS:
            explorer.save()
            if explorer.stages_cleared > published_stage_count:
                published_stage_count = explorer.publish().stages_cleared
            save_seconds = run.deadline.elapsed_seconds
    return compute_rate()
