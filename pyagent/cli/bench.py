"""`msxrl bench`."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass

from pyagent.cli.arguments import GameOptions, parse_arguments, print_result
from pyagent.errors import InputError


@dataclass(frozen=True)
class BenchOptions(GameOptions):
    """Compare throughput with ALE, sb3-contrib and a bare openMSX. Run it on an idle machine."""

    rounds: int = 3
    """Repetitions of each benchmark, interleaved."""
    seconds: float = 2.0
    """Duration of each stepping benchmark. The explorer's is twice this, and PPO's four times."""
    scaling: bool = False
    """Instead, time screen modes, observations, 1 to 64 envs and the other commands, on Keep."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(BenchOptions, "bench", arguments)
    if options.rounds < 1 or not options.seconds >= 1:
        raise InputError(
            f"--rounds and --seconds must be at least 1, not {options.rounds} and {options.seconds:g}"
        )
    if options.scaling:
        if options.rom or options.game or options.machine:
            raise InputError("--scaling needs the bundled policy: expected no --rom, --game or --machine")
        scaling = importlib.import_module("msxrl_benchmarks.scaling")
        result = scaling.measure_scaling(options.setup, options.seconds)
        print_result(options.json, result, scaling.format_tables(result))
        return 0
    comparison = importlib.import_module("msxrl_benchmarks.comparison")
    result = comparison.run_comparison(options.setup, options.rounds, options.seconds)
    print_result(options.json, result, comparison.format_table(result))
    return 0
