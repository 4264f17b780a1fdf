"""`msxrl report`."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from pyagent.cli.arguments import GameOptions, check_output, parse_arguments, print_result
from pyagent.errors import InputError
from pyagent.files import write_atomically

_COMPARISON_FILE = "comparison.html"


@dataclass(frozen=True)
class ReportOptions(GameOptions):
    """Write a run's report as one HTML file, or compare runs. The ROM and the game default to the run's."""

    runs: tyro.conf.Positional[list[Path]]
    """A run's directory, or several to compare."""
    out: Path | None = None
    """An .html file, or a .csv for the metrics. The default is in the first run's directory."""
    seconds: float = 120
    """The most to spend on replays for maps and clips. With 0, no emulator is started."""
    overwrite: bool = False
    """Replace --out if it exists."""


def run(arguments: Sequence[str]) -> int:
    options = parse_arguments(ReportOptions, "report", arguments)
    out = options.out and options.out.expanduser()
    if not options.runs:
        raise InputError("expected a run's directory, as in: msxrl report runs/keep")
    if not 0 <= options.seconds < math.inf:
        raise InputError(f"expected --seconds of 0 or more, got {options.seconds}")
    if out:
        if out.suffix.lower() not in (".html", ".csv"):
            raise InputError(f"expected --out to end in .html or .csv, got {out}")
        check_output(out, [options.rom, options.game], overwrite=options.overwrite)

    from training.report.media import ReplayMedia, render_media
    from training.report.page import render
    from training.report.run_data import RunData, format_metrics_csv
    from training.run.directory import REPORT_FILE

    run_list = [RunData.load(path.expanduser()) for path in dict.fromkeys(options.runs)]
    first, is_single_run = run_list[0], len(run_list) == 1
    path = out or first.path / (REPORT_FILE if is_single_run else _COMPARISON_FILE)
    notes = [f"{run_data.path}: {problem}" for run_data in run_list for problem in run_data.problems]
    if path.suffix.lower() == ".csv":
        write_atomically(path, format_metrics_csv(run_list))
    else:
        media = render_media(first, options.setup, options.seconds) if is_single_run else ReplayMedia()
        notes += [f"Left out: {text}" for text in media.omissions]
        write_atomically(path, render(run_list, media))
    for note in notes:
        print(note, file=sys.stderr)
    print_result(options.json, {"path": path}, f"Wrote {path}")
    return 0
