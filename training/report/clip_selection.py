"""Chooses the spans of an evaluation that are worth watching."""

from collections.abc import Sequence
from typing import NamedTuple

from pyagent.evaluation.statistics import SUCCESS_REASONS, UNFINISHED_REASONS, Ending
from pyagent.movies.spans import Span
from training.report.tracks import Track

_CLIP_SECONDS = 15
_AFTER_SECONDS = 3  # of those, after the moment that a selection is about
_NON_FAILURE_REASONS = (None, *SUCCESS_REASONS, *UNFINISHED_REASONS)


class ClipSelection(NamedTuple):
    title: str
    caption: str
    track: Track
    span: Span


def select_clips(episodes: Sequence[Track], top_failure: Ending | None) -> list[ClipSelection]:
    """The best episode at its furthest, and the end of the one that is most like `top_failure`."""
    tracks = [track for track in episodes if track.complete and track.points]
    if not tracks:
        return []
    best = max(tracks, key=_rank_track)
    first_visits = {(point.stage, point.progress, point.room): point for point in reversed(best.points)}
    peak = max(first_visits.values(), key=lambda point: (point.stage, point.progress, point.frame))
    if best.reason in ("goal", "stage_cleared"):
        peak = best.points[-1]
    caption = f"{best.name} at its furthest: stage {peak.stage}, room {peak.room}."
    selections = [ClipSelection("The best episode", caption, best, _get_span_around(best, peak.frame))]

    def get_similarity(track: Track) -> tuple[bool, bool, bool]:
        end = track.points[-1]
        if not top_failure:
            return False, False, False
        return (
            track.reason == top_failure.reason,
            end.stage == top_failure.stage,
            end.room == top_failure.room,
        )

    if failures := [track for track in tracks if track.reason not in _NON_FAILURE_REASONS]:
        failure = max(failures, key=lambda track: (get_similarity(track), track is not best))
        end = failure.points[-1]
        title = "A typical failure" if all(get_similarity(failure)[:2]) else "A failure"
        reason = str(failure.reason).replace("_", " ")
        caption = f"The end of {failure.name}: {reason} in stage {end.stage}, room {end.room}."
        selections.append(ClipSelection(title, caption, failure, _get_span_around(failure, end.frame)))
    return selections


def _rank_track(track: Track) -> tuple[int, tuple[int, int], int]:
    cleared = track.movie.result.stages_cleared if track.movie.result else 0
    furthest = max((point.stage, point.progress) for point in track.points)
    return cleared, furthest, len({point[:2] for point in track.points})


def _get_span_around(track: Track, frame: int) -> Span:
    end = frame / track.frame_rate + _AFTER_SECONDS
    return Span(start=max(track.points[0].frame / track.frame_rate - 1, end - _CLIP_SECONDS, 0), end=end)
