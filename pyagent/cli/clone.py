"""`msxrl clone`."""

import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import tyro
from pydantic import Field
from pydantic.dataclasses import dataclass
from rich.console import Console
from rich.progress import track

from pyagent.cli.arguments import GameOptions, check_output, parse_arguments, print_result
from pyagent.errors import InputError
from pyagent.files import write_atomically
from training.cloning.demonstrations import (
    Demonstrations,
    DemonstrationSummary,
    infer_rom,
    load_demonstrations,
)
from training.cloning.episodes import FrameStore
from training.cloning.settings import CloneSettings

_MAX_UNMAPPED_SHOWN = 10


@dataclass(frozen=True, kw_only=True)
class CloneOptions(GameOptions, CloneSettings):
    """Train a policy on recorded play. `msxrl train --init` can continue from it."""

    movies: tyro.conf.Positional[tuple[Path, ...]]
    """Movies, or directories of movies."""
    out: Path | None = None
    """The .onnx file to write. Without it, the movies are only validated and summarised."""
    frameskip: Annotated[int, Field(ge=1, le=250)] = 4
    """Frames in a step of the policy. Steps of another length are excluded."""
    overwrite: bool = False
    """Replace --out if it exists."""
    trust_state: bool = False
    """Replay movies that start in mid-game. An untrusted state could read and write your files."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(CloneOptions, "clone", arguments)
    paths = [
        path
        for each in options.movies
        for path in sorted(each.glob("*.movie", case_sensitive=False)) or [each]
    ]
    if not paths:
        raise InputError("expected at least one movie")
    setup = infer_rom(paths, options.setup)
    if options.out:
        check_output(options.out, [*paths, setup.rom, setup.game], overwrite=options.overwrite)
        options.out.parent.mkdir(parents=True, exist_ok=True)
    console = Console(stderr=True)
    tracked_paths = track(paths, "Reading", console=console, transient=True, disable=not console.is_terminal)
    # In the output directory, since the default temporary directory can be in RAM.
    with tempfile.TemporaryFile(dir=options.out.parent if options.out else None) as file:
        data = load_demonstrations(
            tracked_paths,
            setup,
            FrameStore(file),
            frameskip=options.frameskip,
            trust_state=options.trust_state,
        )
        print(format_summary(data.summary), file=sys.stderr if options.json else sys.stdout, flush=True)
        if not data.episodes:
            raise InputError("these movies have no labelled step to train on")
        if options.out:
            result = _train_policy(data, options, options.out)
            text = f"Policy: {options.out}, from epoch {result['epoch']}"
        else:
            result, text = {"policy": None}, "To train on these movies, add --out POLICY.onnx"
    print_result(options.json, data.summary.model_dump() | result, text)
    return 0


def _train_policy(data: Demonstrations, settings: CloneSettings, output_path: Path) -> dict[str, object]:
    from training.cloning.fitting import fit_policy  # imports torch, which takes seconds

    result: dict[str, object] = {}
    for epoch in fit_policy(data, settings):
        line = f"epoch {epoch.number}: loss {epoch.loss:.3f}, "
        if epoch.validation_loss is None:
            line += "no validation with only one episode"
        else:
            line += f"validation loss {epoch.validation_loss:.3f}, accuracy {epoch.validation_accuracy:.0%}"
        if epoch.policy:
            write_atomically(output_path, epoch.policy)
            result = {
                "policy": output_path,
                "epoch": epoch.number,
                "validation_loss": epoch.validation_loss,
                "validation_accuracy": epoch.validation_accuracy,
            }
        print(line + ", saved" * bool(epoch.policy), file=sys.stderr)
    return result


def format_summary(summary: DemonstrationSummary) -> str:
    total = max(summary.labelled_count, 1)
    frequencies = {name: f"{count / total:.1%}" for name, count in summary.action_counts.items()}
    rooms = {f"stage {stage}:": " ".join(map(str, rooms)) for stage, rooms in summary.rooms_by_stage.items()}
    unmapped = dict(list(summary.unmapped_counts.items())[:_MAX_UNMAPPED_SHOWN])
    if omitted_count := len(summary.unmapped_counts) - len(unmapped):
        unmapped["other combinations"] = omitted_count
    rows = {
        "movies by": _format_items(summary.movies_by_demonstrator),
        "rooms": _format_items(rooms),
        "actions": _format_items(frequencies),
        "excluded": "".join(f"\n{count:>12,}  {reason}" for reason, count in summary.excluded_counts.items()),
        "no action": _format_items(unmapped),
    }
    return "\n".join(
        [
            f"Movies: {summary.movie_count}. Episodes: {summary.episode_count}. "
            f"Steps: {summary.step_count:,}, of which {summary.labelled_count:,} are labelled.",
            *(f"  {name}: {text}".replace(" \n", "\n") for name, text in rows.items() if text),
            *(f"warning: {path}: {text}" for path, texts in summary.warnings.items() for text in texts),
            *(f"not used: {path}: {reason}" for path, reason in summary.rejections.items()),
        ]
    )


def _format_items(items: Mapping[str, object]) -> str:
    return ", ".join(f"{name} {value}" for name, value in items.items())
