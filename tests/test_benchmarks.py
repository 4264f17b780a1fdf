import json
import subprocess
import sys

from msxrl_benchmarks import scaling

from pyagent.emulator.client import Setup


def test_bench_measures_every_row_and_prints_only_json():
    command = [sys.executable, "-m", "pyagent", "bench", "--rounds", "1", "--seconds", "1", "--json"]
    rows = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=400).stdout)["rows"]
    assert len(rows) == 7
    assert all(row["ours"]["median"] > 0 and row["theirs"]["median"] > 0 for row in rows)


def test_scaling_fills_every_table():
    result = scaling.measure_scaling(Setup(), 0.2, env_counts=[2], size_factors=[0.05])
    expected = {"modes": 10, "observations": 4, "envs": 1, "agent": 1, "jobs": 9}
    assert {name: len(result[name]) for name in expected} == expected
    assert all(row["seconds"] > 0 for row in result["jobs"])
    assert "| 500 | steps |" in scaling.format_tables(result)
