"""Runs the trials that have no stored result, and summarises all of them."""

import hashlib
import json
import math
import tomllib
from collections.abc import Mapping
from statistics import fmean, stdev
from typing import Any, NamedTuple

from scipy.stats import t as student_t

from pyagent.errors import InputError
from pyagent.files import write_atomically
from training.config.settings import Settings

from .tasks import Experiment, Metrics, TaskName


class Estimate(NamedTuple):
    mean: float
    margin: float | None  # half the width of the 95% interval over seeds; None with one seed


def parse_variant(text: str) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(f"variant = {{{text}}}")["variant"])
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"expected a variant such as 'ppo.epochs = 4, envs = 8', got {text!r}: {error}"
        ) from error


def run_trials(
    experiment: Experiment, task: TaskName, variants: Mapping[str, Settings], seed_count: int, steps: int
) -> dict[str, list[Metrics]]:
    """Returns each variant's metrics by seed. A stored result is found by every setting of its trial."""
    trials: dict[str, list[Metrics]] = {name: [] for name in variants}
    for seed in range(seed_count):
        for name, variant in variants.items():
            settings = variant.model_copy(update={"seed": seed, "steps": steps})
            key = json.dumps(
                [experiment.episode_count, experiment.teacher_steps, experiment.target, settings.to_toml()]
            )
            path = experiment.directory / f"{task}-{hashlib.sha1(key.encode()).hexdigest()[:12]}.json"
            if not path.exists():
                metrics = experiment.run_task(task, settings)
                write_atomically(
                    path, json.dumps({"variant": name, "seed": seed, "metrics": metrics}).encode()
                )
            trials[name].append(json.loads(path.read_bytes())["metrics"])
    return trials


def summarize_trials(trials: Mapping[str, list[Metrics]]) -> dict[str, dict[str, Estimate]]:
    return {
        name: {metric: _estimate_mean([row[metric] for row in rows]) for metric in rows[0]}
        for name, rows in trials.items()
    }


def format_table(summary: Mapping[str, Mapping[str, Estimate]], seed_count: int) -> str:
    metrics = list(next(iter(summary.values())))
    rows = [["variant", *metrics], ["---"] * (1 + len(metrics))]
    rows += [[name, *map(_format_estimate, estimates.values())] for name, estimates in summary.items()]
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([*lines, "", f"Means of {seed_count} seeds, with 95% intervals."])


def _estimate_mean(values: list[float]) -> Estimate:
    if len(values) == 1:
        return Estimate(values[0], None)
    error = stdev(values) / math.sqrt(len(values))
    return Estimate(fmean(values), float(student_t.ppf(0.975, len(values) - 1)) * error)


def _format_estimate(estimate: Estimate) -> str:
    spec = ",.0f" if abs(estimate.mean) >= 100 else ".2f"
    return format(estimate.mean, spec) + ("" if estimate.margin is None else f" ± {estimate.margin:{spec}}")
