"""The vocabulary of metrics.jsonl, shared by its writer and its readers."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Any

EPISODE_METRIC_PREFIXES = ("episode/", "rewards/", "reasons/")


class Phase(StrEnum):
    """The value of a row's `phase`."""

    EXPLORE = auto()
    TEACH = auto()
    DISTIL = auto()
    PPO = auto()
    POLISH = auto()  # only in the logs of version 0.1.0


def is_curriculum_row(row: Mapping[str, Any]) -> bool:
    """Whether the row's episodes are short ones from archived states, which do not measure a whole game."""
    return row.get("phase") in (Phase.TEACH, Phase.DISTIL)
