"""The summary at the top of a report: how far the policy and the explorer get, and what blocks each."""

from typing import NamedTuple

from pyagent.evaluation.statistics import Ending, Scores, format_game_score, format_interval
from training.report.diagnoses import get_values
from training.report.run_data import RunData
from training.run.events import EventCode
from training.run.rows import is_curriculum_row

_RECENT_ROWS = 20
_PROGRESS_CODES = (EventCode.STAGE_REACHED, EventCode.GAME_FINISHED)
_SEARCH_CODES = (*_PROGRESS_CODES, EventCode.SEARCH_STALLED, EventCode.SEARCH_STOPPED)


class Summary(NamedTuple):
    headline: str
    basis: str  # what kind of figure the headline is
    details: list[str]


def summarize_policy(run_data: RunData) -> Summary:
    estimate = _summarize_ppo(run_data) or _summarize_curriculum(run_data)
    if not run_data.scores:
        basis = "Nothing has been learnt so far." if run_data.rows else "This run has no training log."
        summary = estimate or Summary("No policy has been measured", basis, [])
    else:
        summary = _summarize_evaluation(run_data.scores, run_data.settings.stage)
        if run_data.trained_since_evaluation:
            note = "The last fair evaluation predates a resume, and may be of an earlier policy."
            details = (
                [*estimate.details, f"{note} {summary.headline}."] if estimate else [*summary.details, note]
            )
            summary = (estimate or summary)._replace(details=details)
    comparisons = [event.text for event in run_data.events if event.code == EventCode.POLICY_COMPARED]
    summary.details.extend(f"Last validation: {text}." for text in comparisons[-1:])
    return summary


def summarize_explorer(run_data: RunData) -> Summary:
    result = run_data.route.result if run_data.route else None
    basis = "A route is one fixed list of inputs, replayed from power-on. It is not a policy."
    if not result:
        return Summary("No route", "The explorer has not written one in this run.", [])
    if result.finished:
        return Summary(
            f"The route finishes the game, all {_format_stage_count(result.stages_cleared)}", basis, []
        )
    stage = max(result.stage_starts, default=result.stages_cleared)
    details = [f"The route ends in stage {stage}."]
    search = [event for event in run_data.events if event.code in _SEARCH_CODES]
    last_progress = max((i for i, event in enumerate(search) if event.code in _PROGRESS_CODES), default=-1)
    recent_events = search[last_progress + 1 :]
    if stall_count := sum(event.code == EventCode.SEARCH_STALLED for event in recent_events):
        details.append(f"Stalls since the search last reached a new stage: {stall_count}.")
    if recent_events:
        details.append(f"Last search event: {recent_events[-1].text}.")
    else:
        details.append("Nothing is known to block the search: it has not stalled in its last stage.")
    return Summary(f"The route clears {_format_stage_count(result.stages_cleared)}", basis, details)


def get_top_failure(scores: Scores) -> Ending | None:
    return next(iter(scores.endings), None)


def get_curriculum_estimates(run_data: RunData, player: str) -> dict[int, float]:
    """Return the latest probability of one life clearing each stage, for "teacher" or "student"."""
    prefix = f"{player}/success_"
    names = {name for name in set().union(*run_data.rows) if name.startswith(prefix)}
    latest = {
        int(stage): found[-1]
        for name in names
        if (stage := name.removeprefix(prefix)).isdecimal() and (found := get_values(run_data.rows, name))
    }
    return dict(sorted(latest.items()))


def _summarize_evaluation(scores: Scores, stage: int | None) -> Summary:
    qualifier = "finished " if scores.unfinished else ""
    successes = (
        f"{scores.success_count} of {scores.finished_count} {qualifier}episodes "
        f"({format_interval(scores.interval)})"
    )
    if stage is None:
        bound = "at least " if scores.unfinished else ""
        headline = f"The policy clears {bound}{scores.stages_cleared_lower_bound:.2f} stages on average"
        details = [f"It finishes the game in {successes}."] if scores.finished_count else []
    else:
        headline, details = f"The policy clears stage {stage} in {successes}", []
    if game_score := format_game_score(scores):
        details.insert(0, f"The game's own {game_score}.")
        if stage is None and not scores.stages_cleared_lower_bound:
            headline = f"The policy scores {scores.mean_score:,.1f} on average"
    if not scores.finished_count and not scores.stages_cleared_lower_bound:
        headline = "No episode of the evaluation finished"
    if scores.endings and scores.stages:
        worst = max(scores.stages, key=lambda score: score.reached - score.cleared)
        key = f", and {worst.key_rate:.0%} take its key" if worst.key_rate else ""
        details.append(
            f"Stage {worst.stage} blocks it most: {worst.cleared} of the {worst.reached} episodes that "
            f"reach it clear it{key}."
        )
    for ending in scores.endings[:1]:
        details.append(
            f"The most frequent failure is {ending.reason.replace('_', ' ')} in stage {ending.stage}, "
            f"room {ending.room}: {ending.episodes} of {scores.episodes}."
        )
    if scores.unfinished:
        details.append(
            f"{scores.unfinished} of {scores.episodes} episodes were unfinished, and count as neither "
            "success nor failure. `msxrl eval` plays episodes to their end."
        )
    start = "from power-on" if stage is None else "with one life"
    return Summary(headline, f"Fair evaluation: {scores.episodes} episodes of policy.onnx {start}.", details)


def _summarize_curriculum(run_data: RunData) -> Summary | None:
    if not (student := get_curriculum_estimates(run_data, "student")):
        return None
    probability, expected = 1.0, 0.0
    for success in student.values():
        probability *= success
        expected += probability
    weakest = min(student, key=student.__getitem__)
    details = [
        f"Stage {weakest} is its weakest: one life clears it about {student[weakest]:.0%} of the time."
    ]
    if (teacher := get_curriculum_estimates(run_data, "teacher").get(weakest)) is not None:
        details.append(f"There the teacher, which plays from game state, is at about {teacher:.0%}.")
    details.append(f"It has trained on {_format_stage_count(len(student))}.")
    basis = "Estimate from the curriculum, not a fair evaluation."
    return Summary(f"One life clears about {expected:.1f} stages", basis, details)


def _summarize_ppo(run_data: RunData) -> Summary | None:
    """Return None unless the latest phase is plain PPO."""
    if not run_data.rows or run_data.rows[-1].get("phase") != "ppo":
        return None
    rows = [row for row in run_data.rows if "episode/return" in row and not is_curriculum_row(row)][
        -_RECENT_ROWS:
    ]
    if not rows:
        return None

    def get_mean(name: str) -> float:
        return sum(get_values(rows, name)) / len(rows)

    details = [f"They visit {get_mean('episode/rooms'):.1f} rooms."]
    if reason := max((name for name in rows[-1] if name.startswith("reasons/")), key=get_mean, default=None):
        details.append(
            f"The most frequent end is {reason.split('/')[1].replace('_', ' ')}: {get_mean(reason):.0%}."
        )
    headline = f"Recent episodes clear about {get_mean('episode/stages_cleared'):.1f} stages"
    return Summary(headline, "Estimate from training, not a fair evaluation.", details)


def _format_stage_count(count: int) -> str:
    return f"{count} stage{'s' * (count != 1)}"
