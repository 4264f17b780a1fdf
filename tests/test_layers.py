"""Imports run one way, between packages and between their subpackages."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGES = ("openmsx_plugin", "pyagent", "training")


def get_component(module):
    """Returns the subpackage of `module`, or the module itself if it lies directly in a package."""
    return (
        ".".join(module.split(".")[:2])
        if module.startswith(("pyagent.", "training."))
        else module.split(".")[0]
    )


def read_imports(path):
    """Includes imports inside functions and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def dependencies():
    graph = defaultdict(set)
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        component = get_component(".".join(path.relative_to(ROOT).with_suffix("").parts))
        graph[component] |= {get_component(module) for module in read_imports(path)} - {component}
    return dict(graph)


def find_reachable(dependencies, component):
    direct = dependencies.get(component, set())
    return direct.union(*(find_reachable(dependencies, each) for each in direct))


def test_no_subpackages_import_each_other(dependencies):
    order = list(TopologicalSorter(dependencies).static_order())  # raises CycleError, which names the cycle
    assert (
        order.index("pyagent.emulator") < order.index("training.sampling") < order.index("training.pipeline")
    )


def test_the_agent_reaches_the_trainer_only_from_its_command_line(dependencies):
    importers = {
        name for name, imports in dependencies.items() if any(each.startswith("training") for each in imports)
    }
    assert {name for name in importers if not name.startswith("training")} == {"pyagent.cli"}
    assert not [
        name for name, imports in dependencies.items() if name.startswith("pyagent") and "torch" in imports
    ]
    assert not [name for name in dependencies["openmsx_plugin"] if name.startswith("pyagent")]


@pytest.mark.parametrize("component", ["training.models", "training.algorithms", "training.trainer"])
def test_the_learner_knows_neither_the_search_nor_the_curriculum(dependencies, component):
    forbidden = {"training.exploration", "training.curriculum", "training.report", "training.cluster"}
    assert not find_reachable(dependencies, component) & forbidden


@pytest.mark.parametrize(
    "module", ["training.worker", "training.explore", "training.train", "pyagent.cli.train"]
)
def test_workers_the_search_and_help_load_no_torch(module):
    program = f"import sys, {module}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
