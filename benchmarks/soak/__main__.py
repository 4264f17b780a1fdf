"""`python -m msxrl_benchmarks.soak`."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.cli.arguments import print_result

from .checks import evaluate_soak, format_result
from .injector import FaultInjector
from .plan import FaultKind


@dataclass(frozen=True)
class SoakOptions:
    """Train on Keep while injecting faults, then check the run."""

    minutes: float = 30
    """Training time. Memory and learning are checked from 30 on."""
    faults: int = 200
    """Number of faults to spread over that time."""
    sequence: tuple[FaultKind, ...] = ()
    """Inject these instead, in order, each as soon as it has a target. --minutes is then a timeout."""
    episodes: int = 50
    """Episodes that score the policy, on each of stages 0 and 1."""
    seed: int = 0
    """Seeds the run, and the times and targets of the faults."""
    keep: Path | None = None
    """A new directory in which to keep the run and its output."""
    json: bool = False
    """Print the result as one JSON object, and nothing else on standard output."""


def main(options: SoakOptions) -> int:
    with tempfile.TemporaryDirectory(prefix="msxrl-soak-", ignore_cleanup_errors=True) as temporary:
        directory = options.keep or Path(temporary) / "soak"
        directory.mkdir(parents=True)
        injector = FaultInjector(
            directory.resolve(), 60 * options.minutes, options.faults, options.seed, options.sequence
        )
        injector.run_soak()
        result = evaluate_soak(injector, options.episodes)
    print_result(options.json, result, format_result(result))
    return int(not all(result["checks"].values()))


if __name__ == "__main__":
    sys.exit(main(tyro.cli(SoakOptions)))
