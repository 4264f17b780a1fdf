"""`msxrl doctor`."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pyagent.cli.arguments import GameOptions, parse_arguments, print_result
from pyagent.doctor.diagnosis import Diagnosis, check_game, check_installation
from pyagent.errors import InputError

_MAX_STEPS = 1_000_000


@dataclass(frozen=True)
class Options(GameOptions):
    """Check the setup or, with --rom or --game, that a game starts, repeats, responds and rewards."""

    steps: int = 10_000
    """Steps of random play, to see which rewards and endings fire."""
    seed: int = 0
    """Seed of the episodes and the random actions."""
    pictures: Path | None = None
    """The directory for start.png and observation.png. The default is a new one under runs/."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(Options, "doctor", arguments)
    if not 1 <= options.steps <= _MAX_STEPS or options.seed < 0:
        raise InputError(f"expected 1 to {_MAX_STEPS:,} steps, and a seed of 0 or more")
    if options.rom or options.game:
        diagnosis = check_game(options.setup, options.steps, options.seed, options.pictures)
    else:
        diagnosis = check_installation(options.setup)
    print_result(
        options.json, {"ok": diagnosis.ok, **asdict(diagnosis)}, format_diagnosis(diagnosis, options.steps)
    )
    return 0 if diagnosis.ok else 1


def format_diagnosis(diagnosis: Diagnosis, steps: int) -> str:
    lines = [
        f"{'ok' if check.ok else 'FAIL' if check.required else 'note':<6}{check.name}: {check.detail}"
        for check in diagnosis.checks
    ]
    if diagnosis.endings:
        lines.append(f"\nIn {steps:,} steps of random play:")
        for kind, counts in (("rewards", diagnosis.rewards), ("endings", diagnosis.endings)):
            fired = ", ".join(f"{name} {count}" for name, count in counts.items() if count)
            never_fired = ", ".join(name for name, count in counts.items() if not count)
            lines += [
                f"  {kind} that fired: {fired or 'none'}",
                f"  {kind} that never did: {never_fired or 'none'}",
            ]
        ranges = diagnosis.variables.items()
        changed = ", ".join(f"{name} {low} to {high}" for name, (low, high) in ranges if low < high)
        constant = ", ".join(f"{name} {low}" for name, (low, high) in ranges if low == high)
        lines += [f"  variables that changed: {changed or 'none'}", f"  that never did: {constant or 'none'}"]
    if diagnosis.pictures:
        lines.append(f"\nPictures: {', '.join(map(str, diagnosis.pictures))}")
    return "\n".join(lines)
