"""Renders a report as one HTML file."""

import base64
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from pyagent.emulator.client import Setup
from pyagent.files import write_atomically
from pyagent.movies.redaction import redact_home
from training.report.curves import build_charts
from training.report.diagnoses import diagnose
from training.report.media import ReplayMedia, render_media
from training.report.run_data import RunData
from training.report.summary import get_curriculum_estimates, summarize_explorer, summarize_policy
from training.run.directory import REPORT_FILE
from training.run.events import EventCode

_MAX_EVENTS = 500  # in each table of the log


def write_report(run: Path, setup: Setup | None, seconds: float) -> Path:
    """Spend about `seconds` at most on replays for maps and clips. With no `setup` it starts no emulator."""
    run_data = RunData.load(run)
    write_atomically(run / REPORT_FILE, render([run_data], render_media(run_data, setup, seconds)))
    return run / REPORT_FILE


def render(run_list: Sequence[RunData], media: ReplayMedia) -> bytes:
    """Return the page of one run, or the comparison of several."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_redact_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data"] = lambda data, kind: f"data:{kind};base64,{base64.b64encode(data).decode()}"
    environment.filters["percent"] = "{:.0%}".format
    page = environment.get_template("page.html").render(
        runs=[_build_run_context(run_data) for run_data in run_list],
        charts=build_charts(run_list),
        media=media,
        written=time.strftime("%Y-%m-%d %H:%M"),
        max_events=_MAX_EVENTS,
    )
    return page.encode(errors="replace")


def _redact_value(value: object) -> object:
    """Remove the home directory from text and paths. Macro output is already redacted."""
    is_text = isinstance(value, Path) or (type(value) is str and not value.startswith("data:"))
    return redact_home(str(value)) if is_text else value


def _build_run_context(run_data: RunData) -> dict[str, Any]:
    fair = {each.stage: each for each in run_data.scores.stages} if run_data.scores else {}
    student, teacher = (get_curriculum_estimates(run_data, player) for player in ("student", "teacher"))
    resumes = [event for event in run_data.events if event.code == EventCode.RUN_RESUMED]
    return {
        "run_data": run_data,
        "summaries": {"Policy": summarize_policy(run_data), "Explorer": summarize_explorer(run_data)},
        "diagnoses": diagnose(run_data.rows, run_data.settings.rewards),
        "stages": [
            (s, fair.get(s), student.get(s), teacher.get(s)) for s in sorted({*fair, *student, *teacher})
        ],
        "kinds": Counter(event.kind for event in run_data.events),
        "resumes": len(resumes),
        "major_events": [
            event for event in run_data.events if event.kind in ("start", "stop", "fault", "rollback")
        ],
    }
