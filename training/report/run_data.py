"""Loads a run directory, tolerating missing and partly written files, and exports its metrics as CSV."""

import csv
import io
import json
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from pyagent.envs.starts import ROUTE_FILE
from pyagent.errors import InputError, format_validation_error
from pyagent.evaluation.statistics import Scores
from pyagent.files import read_limited
from pyagent.movie import Movie
from pyagent.movies.redaction import redact_home
from training.run.directory import (
    EVALUATION_DIRECTORY,
    EVENTS_FILE,
    IDENTITY_FILE,
    METRICS_FILE,
    SETTINGS_FILE,
)
from training.run.events import Event, EventCode

_MAX_BYTES = 256 << 20


class RunIdentity(BaseModel):
    game: str = "an unknown game"
    machine: str = "an unknown machine"


class ReportSettings(BaseModel):
    """The settings that a report needs."""

    stage: int | None = None
    rewards: dict[str, float] = {}


@dataclass
class RunData:
    path: Path
    identity: RunIdentity
    settings: ReportSettings
    rows: list[dict[str, Any]]  # each has numbers for "steps" and "seconds"
    events: list[Event]
    scores: Scores | None
    route: Movie | None
    problems: list[str]

    @classmethod
    def load(cls, run: Path) -> Self:
        if not (run / IDENTITY_FILE).is_file():
            raise InputError(f"{run} is not a run: it has no {IDENTITY_FILE}")
        problems: list[str] = []

        def load_file[T](name: str, parse: Callable[[Path], T]) -> T | None:
            try:
                return parse(run / name) if (run / name).exists() else None
            except (OSError, ValueError, RecursionError) as error:
                detail = format_validation_error(error) if isinstance(error, ValidationError) else str(error)
                problems.append(f"{name} cannot be read: {detail[:300]}")
                return None

        def load_lines[T](name: str, parse: Callable[[bytes], T]) -> list[T]:
            entries: list[T] = []
            # What follows the last line end is still being written.
            written = (load_file(name, _read_bytes) or b"").split(b"\n")[:-1]
            for line in written:
                try:
                    entries.append(parse(line))
                except ValueError, RecursionError:
                    continue
            if damaged_count := len(written) - len(entries):
                problems.append(f"{name} has damaged lines, which are skipped: {damaged_count}")
            return entries

        return cls(
            run,
            load_file(IDENTITY_FILE, lambda path: RunIdentity.model_validate_json(_read_bytes(path)))
            or RunIdentity(),
            load_file(SETTINGS_FILE, _load_settings) or ReportSettings(),
            load_lines(METRICS_FILE, _parse_row),
            load_lines(EVENTS_FILE, Event.model_validate_json),
            load_file(
                f"{EVALUATION_DIRECTORY}/scores.json",
                lambda path: Scores.model_validate_json(_read_bytes(path)),
            ),
            load_file(ROUTE_FILE, Movie.load),
            problems,
        )

    @property
    def episodes(self) -> list[Path]:
        """The movies of the evaluation."""
        return sorted((self.path / EVALUATION_DIRECTORY).glob("episode-*.movie"))

    @property
    def trained_since_evaluation(self) -> bool:
        relevant_codes = (EventCode.RUN_RESUMED, EventCode.PHASE_EVALUATE)
        codes = [event.code for event in self.events if event.code in relevant_codes]
        return codes[-1:] == [EventCode.RUN_RESUMED]


def _read_bytes(path: Path) -> bytes:
    return read_limited(path, "file of a run", _MAX_BYTES)


def _load_settings(path: Path) -> ReportSettings:
    return ReportSettings.model_validate(tomllib.loads(_read_bytes(path).decode()))


def _parse_row(line: bytes) -> dict[str, Any]:
    row = json.loads(line)
    if isinstance(row, dict) and all(isinstance(row.get(key), int | float) for key in ("steps", "seconds")):
        return row
    raise ValueError("expected steps and seconds")


def format_metrics_csv(run_list: Sequence[RunData]) -> bytes:
    """Return a line for each row of each run. A metric that a row lacks is an empty cell."""
    leading_names = ["run", "steps", "seconds", "phase"]
    names = leading_names + sorted(
        {name for run_data in run_list for row in run_data.rows for name in row} - set(leading_names)
    )
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(_escape_formula, names))
    for run_data in run_list:
        for row in run_data.rows:
            writer.writerow(map(_escape_formula, [redact_home(str(run_data.path)), *map(row.get, names[1:])]))
    return file.getvalue().encode(errors="replace")


def _escape_formula(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")) else cell
