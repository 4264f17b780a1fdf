"""`python -m msxrl_benchmarks.experiments`."""

import sys
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.cli.arguments import GameOptions, print_result
from pyagent.errors import InputError, MsxError
from training.config.settings import Settings

from .table import format_table, parse_variant, run_trials, summarize_trials
from .tasks import Experiment, TaskName


@dataclass(frozen=True)
class ExperimentOptions(GameOptions):
    """Run a task with the default settings and with each variant, on several seeds, and print a table."""

    task: tyro.conf.Positional[TaskName]
    """A stage's search, a stage's teacher, or distillation from that stage's stored teacher."""
    stage: int = 1
    """The stage to search or learn."""
    steps: int = 200_000
    """Env steps of each trial."""
    target: float | None = None
    """Stop a learning trial at this success in training, and show its steps and seconds."""
    variants: tuple[str, ...] = ()
    """Each is TOML assignments, as in: 'teacher.gamma = 0.99, curriculum.snapshots.enabled = false'"""
    seeds: int = 3
    """Trials of each variant, with the seeds from 0."""
    episodes: int = 32
    """Real episodes that score a teacher or a student."""
    teacher_steps: int = 400_000
    """Steps of the stored teacher that distillation starts from."""
    workers: int = 2
    """Worker processes. The result depends on this, and not on the machine's cores."""
    route: Path | None = None
    """A movie or a run that leads to the stage, for a game with no bundled route."""
    output: Path = Path("runs/experiments")
    """Keeps the archives, the teachers and the finished trials, so that the same command resumes."""


def main(arguments: list[str]) -> int:
    options = tyro.cli(ExperimentOptions, args=arguments)
    try:
        if min(options.steps, options.seeds, options.episodes, options.teacher_steps, options.workers) < 1:
            raise InputError(
                "expected --steps, --seeds, --episodes, --teacher-steps and --workers of 1 or more"
            )
        if options.target is not None and not 0 <= options.target <= 1:
            raise InputError(f"expected a --target from 0 to 1, got {options.target}")
        base = Settings(**vars(options.setup), workers=options.workers)
        variants = {"default": base} | {
            text: base.merge(parse_variant(text), text) for text in options.variants
        }
        experiment = Experiment(
            base,
            options.stage,
            options.route,
            options.episodes,
            options.teacher_steps,
            options.output.expanduser(),
            options.target,
        )
        trials = run_trials(experiment, options.task, variants, options.seeds, options.steps)
    except (MsxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    summary = summarize_trials(trials)
    print_result(options.json, {"trials": trials, "summary": summary}, format_table(summary, options.seeds))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
