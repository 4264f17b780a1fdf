"""`msxrl train`."""

from collections.abc import Sequence

from pyagent.cli.arguments import print_result
from pyagent.cli.eval import format_scores
from pyagent.cli.settings import CommandOptions, resolve_options
from training.config.settings import Settings
from training.run.budget import Deadline


class TrainOptions(CommandOptions, Settings):
    """Learn to play a game. Options override --config, which overrides a resumed run's own settings."""


def resolve_settings(arguments: Sequence[str]) -> tuple[Settings, bool]:
    """Returns the settings, and whether --json was given."""
    options = resolve_options(TrainOptions, "train", arguments)
    options.check_method_options()
    return Settings(**{name: getattr(options, name) for name in Settings.model_fields}), options.as_json


def run(arguments: Sequence[str]) -> int:
    settings, as_json = resolve_settings(arguments)
    deadline = Deadline(settings.max_seconds)
    from training.train import train  # --help should not wait for its imports

    result = train(settings, deadline)
    lines = [format_scores(result.scores)] if result.scores else []
    lines.append(f"{result.steps:,} steps, {result.steps_per_second:,.0f} a second.")
    lines.append(f"Policy: {result.policy}")
    if result.state_policy:
        lines.append(f"Playing from game state, and not from pixels: {result.state_policy}")
    lines.append(f"Report: {result.report}")
    fields = result._asdict() | {"scores": result.scores and result.scores.model_dump()}
    print_result(as_json, fields, "\n".join(lines))
    return 0
