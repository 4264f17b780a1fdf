"""Measures this project and its baselines in interleaved rounds, and compares the medians."""

import sys
from collections import defaultdict
from collections.abc import Callable
from statistics import median
from typing import Any

from pyagent.emulator.client import Emulator, Setup
from pyagent.system import get_cpu_count

from . import bare, decoding, learning, stepping

# The row's label, our benchmark, the baseline, and the target ratio.
COMPARISONS = (
    ("one env", "env", "ALE env", 2.0),
    ("vector env", "vector env", "ALE vector env", 1.5),
    ("no pictures, 100 steps a request", "batches", "openMSX running free", 0.85),
    ("explorer, for each core", "explorer", "openMSX running free", 0.55),
    ("pixel PPO", "PPO", "RecurrentPPO", 4.0),
    ("pixel PPO", "PPO", "env", 0.4),
    ("resets", "resets", "bare restore_machine", 1 / 1.5),
)


def run_comparison(setup: Setup, round_count: int, seconds: float) -> dict[str, Any]:
    with Emulator.launch(setup) as emulator:
        game, version = emulator.game, emulator.version
    benchmarks: dict[str, Callable[[], float]] = {
        "env": lambda: stepping.measure_env(stepping.make_env(setup), seconds),
        "ALE env": lambda: stepping.measure_ale_env(seconds),
        "vector env": lambda: stepping.measure_msx_vector_env(setup, seconds),
        "ALE vector env": lambda: stepping.measure_ale_vector_env(seconds),
        "batches": lambda: stepping.measure_batched_steps(setup),
        "resets": lambda: stepping.measure_resets(setup, seconds / 4),
        "PPO": lambda: learning.measure_ppo(setup, 4 * seconds),
        "RecurrentPPO": lambda: learning.measure_recurrent_ppo(setup, 4 * seconds),
    }
    if game.has_position:
        benchmarks["explorer"] = lambda: learning.measure_explorer(setup, 2 * seconds)
    rates: dict[str, list[float]] = defaultdict(list)
    for number in range(1, round_count + 1):
        print(f"round {number} of {round_count}", file=sys.stderr)
        bare_rates = bare.measure_bare_openmsx(setup)
        rates["openMSX running free"].append(bare_rates.steps_per_second)
        rates["bare restore_machine"].append(bare_rates.restores_per_second)
        for name, measure in benchmarks.items():
            rates[name].append(measure())
    summaries = {
        name: {"median": median(each), "low": min(each), "high": max(each)} for name, each in rates.items()
    }
    rows = [
        {
            "what": label,
            "ours": summaries[name],
            "peer": baseline,
            "theirs": summaries[baseline],
            "target": target,
            "ratio": summaries[name]["median"] / summaries[baseline]["median"],
        }
        for label, name, baseline, target in COMPARISONS
        if name in summaries
    ]
    return {
        "game": game.title,
        "openmsx": version,
        "cores": get_cpu_count(),
        "rows": rows,
        "decoding": decoding.measure(),
    }


def format_table(result: dict[str, Any]) -> str:
    def format_rates(rates: dict[str, float]) -> str:
        return f"{rates['median']:,.0f} ({rates['low']:,.0f} to {rates['high']:,.0f})"

    lines = [
        f"{result['game']}, {result['openmsx']}, {result['cores']} cores. Rates a second: median (range).\n",
        "| what | ours | against | theirs | ratio | target |",
        "|---|---|---|---|---|---|",
    ]
    for row in result["rows"]:
        rates = f"{format_rates(row['ours'])} | {row['peer']} | {format_rates(row['theirs'])}"
        lines.append(f"| {row['what']} | {rates} | {row['ratio']:.2f} | {row['target']:.2f} |")
    return "\n".join(lines)
