"""`msxrl explore`."""

from collections.abc import Sequence
from pathlib import Path

from pyagent.cli.arguments import print_result
from pyagent.cli.settings import CommandOptions, resolve_options
from training.run.budget import Deadline


class ExploreOptions(CommandOptions):
    """Search for a route through the game. It stops at the ending, or when the budget is spent."""

    demonstrations: tuple[Path, ...] = ()
    """Movies from power-on, from any point of which the search may continue."""


def run(arguments: Sequence[str]) -> int:
    options = resolve_options(ExploreOptions, "explore", arguments)
    deadline = Deadline(options.max_seconds)
    from training.explore import explore

    result = explore(options, deadline, options.demonstrations)
    outcome = "finishes the game" if result.finished else f"clears {result.stages_cleared} stages"
    text = f"The route {outcome}, after {result.steps:,} steps of search: {result.movie}"
    print_result(options.as_json, result._asdict(), text)
    return 0
