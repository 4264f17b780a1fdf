"""A run's events.jsonl. Programs match an event's `code`; its `text` is for people and may change."""

import re
import time
from collections.abc import Callable
from enum import StrEnum, auto
from pathlib import Path
from typing import Self

from pydantic import BaseModel, model_validator

from training.run.directory import EVENTS_FILE
from training.run.json_lines import JsonLinesFile


class EventCode(StrEnum):
    RUN_STARTED = auto()
    RUN_RESUMED = auto()
    SEARCH_STARTED = auto()
    ARCHIVE_REPAIRED = auto()
    NOVELTY_ONLY = auto()
    PHASE_EXPLORE = auto()
    PHASE_TEACH = auto()
    PHASE_DISTIL = auto()
    PHASE_PPO = auto()
    PHASE_POLISH = auto()  # only in the logs of version 0.1.0
    PHASE_VALIDATE = auto()
    PHASE_EVALUATE = auto()
    STAGE_REACHED = auto()
    GAME_FINISHED = auto()
    POLICY_COMPARED = auto()
    SEARCH_STALLED = auto()
    EMULATOR_REPLACED = auto()
    WORKER_REPLACED = auto()
    CHECKPOINT_DAMAGED = auto()
    CHECKPOINT_MISSING = auto()
    EVALUATION_FAILED = auto()
    ROLLBACK = auto()
    SEARCH_STOPPED = auto()
    RUN_SAVED = auto()


type LogEvent = Callable[[EventCode, str], None]

# Each code's `kind`, and the pattern that identifies it in the text of an event stored without a code.
_DEFINITIONS = {
    EventCode.RUN_STARTED: ("start", "starting"),
    EventCode.RUN_RESUMED: ("start", "resuming"),
    EventCode.SEARCH_STARTED: ("start", "exploring"),
    EventCode.ARCHIVE_REPAIRED: ("start", "the archive"),
    EventCode.NOVELTY_ONLY: ("start", "This ROM"),
    EventCode.PHASE_EXPLORE: ("phase", "exploring|mapping"),
    EventCode.PHASE_TEACH: ("phase", "teaching"),
    EventCode.PHASE_DISTIL: ("phase", "distilling|revising"),
    EventCode.PHASE_PPO: ("phase", "PPO"),
    EventCode.PHASE_POLISH: ("phase", "polishing"),
    EventCode.PHASE_VALIDATE: ("phase", "scoring"),
    EventCode.PHASE_EVALUATE: ("phase", "evaluating"),
    EventCode.STAGE_REACHED: ("milestone", "the search has reached"),
    EventCode.GAME_FINISHED: ("milestone", "the search has finished"),
    EventCode.POLICY_COMPARED: ("milestone", "the polish"),
    EventCode.SEARCH_STALLED: ("stall", ""),
    EventCode.EMULATOR_REPLACED: ("fault", "an emulator"),
    EventCode.WORKER_REPLACED: ("fault", "a worker"),
    EventCode.CHECKPOINT_DAMAGED: ("fault", "checkpoint"),
    EventCode.CHECKPOINT_MISSING: ("fault", "the run has no checkpoint"),
    EventCode.EVALUATION_FAILED: ("fault", "the policy"),
    EventCode.ROLLBACK: ("rollback", ""),
    EventCode.SEARCH_STOPPED: ("stop", "the search"),
    EventCode.RUN_SAVED: ("stop", "saved"),
}


class Event(BaseModel):
    """One line of events.jsonl. `code` is an `EventCode`, or empty if the line matches none."""

    time: str
    kind: str
    code: str = ""
    text: str

    @model_validator(mode="after")
    def _infer_missing_code(self) -> Self:
        matches = (
            code
            for code, (kind, pattern) in _DEFINITIONS.items()
            if kind == self.kind and re.match(pattern, self.text)
        )
        self.code = self.code or next(matches, "")
        return self


class EventLog:
    """Buffers events until `open` is called, so that a command which fails its checks logs nothing."""

    def __init__(self, run_directory: Path, show_text: Callable[[str], None]) -> None:
        self._file = JsonLinesFile(run_directory / EVENTS_FILE)
        self._show_text = show_text
        self._buffer: list[Event] | None = []

    def open(self) -> None:
        self._file.retain_entries()
        buffered, self._buffer = self._buffer or [], None
        for event in buffered:
            self._file.append(event.model_dump())

    def write(self, code: EventCode, text: str) -> None:
        self._show_text(text)
        kind, _ = _DEFINITIONS[code]
        event = Event(time=time.strftime("%Y-%m-%d %H:%M:%S"), kind=kind, code=code, text=text)
        if self._buffer is None:
            self._file.append(event.model_dump())
        else:
            self._buffer.append(event)
