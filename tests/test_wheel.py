"""The wheel, installed in a separate environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[1]
PACKAGES = {
    "benchmarks": "msxrl_benchmarks",
    "models": "msxrl_models",
    "openmsx_plugin": "openmsx_plugin",
    "pyagent": "pyagent",
    "training": "training",
}
TIMEOUT = 300  # seconds


def run_pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments], check=True, timeout=TIMEOUT)


class Installation:
    """Its dependencies are links to those of the tests, so it has only what the wheel asks for."""

    def __init__(self, home, wheel):
        self.home = home
        self.working_directory = home / "mes jeux"
        for name in ("benchmarks", "models", "training"):
            (self.working_directory / name).mkdir(parents=True)
            (self.working_directory / name / "__init__.py").write_text(
                "raise SystemExit('this is the user\\'s own')"
            )
        self.prefix = home / "venv"
        venv.create(self.prefix, symlinks=True)
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": self.prefix}))
        run_pip("--python", self.prefix, "install", "--no-deps", "--no-index", "--no-compile", wheel)
        self._linked = set()

    def install_dependencies(self, extra=""):
        (info,) = self.site.glob("openmsx_rl-*.dist-info")
        self._link_requirements(Distribution.at(info), extra)

    def _link_requirements(self, package, extra):
        for requirement in map(Requirement, package.requires or ()):
            if requirement.name in self._linked or (
                requirement.marker and not requirement.marker.evaluate({"extra": extra})
            ):
                continue
            self._linked.add(requirement.name)
            found = distribution(requirement.name)
            for top_level_name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                if not (self.site / top_level_name).exists():
                    (self.site / top_level_name).symlink_to(found.locate_file(top_level_name))
            for required_extra in ("", *requirement.extras):
                self._link_requirements(found, required_extra)

    def run(self, *arguments):
        removed_prefixes = ("OPENMSX_", "PYTHON", "XDG_")
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(removed_prefixes)
        }
        return subprocess.run(
            [self.prefix / "bin" / "msxrl", *map(str, arguments), "--json"],
            cwd=self.working_directory,
            env=environment | {"HOME": str(self.home)},
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT,
        )

    def run_for_json(self, *arguments):
        process = self.run(*arguments)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, since a build in the checkout would reuse whatever an earlier one left in build/."""
    source = tmp_path_factory.mktemp("source")
    for directory in PACKAGES:
        shutil.copytree(
            ROOT / directory, source / directory, ignore=shutil.ignore_patterns("__pycache__", ".*")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    return source


@pytest.fixture(scope="module")
def wheel(source):
    run_pip(
        "wheel", "--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", source / "dist", source
    )
    (wheel,) = (source / "dist").iterdir()
    return wheel


def test_the_wheel_has_every_file_of_its_packages_and_no_other(source, wheel):
    expected = {
        f"{package}/{path.relative_to(source / directory).as_posix()}"
        for directory, package in PACKAGES.items()
        for path in (source / directory).rglob("*")
        if path.is_file()
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_base_install_evaluates_and_names_the_extra_that_then_trains(wheel, tmp_path):
    installation = Installation(tmp_path / "José Müller", wheel)
    installation.install_dependencies()
    rom = shutil.copy(
        installation.site / "openmsx_plugin" / "games" / "keep.rom",
        installation.working_directory / "château fort.ROM",
    )
    policy = installation.site / "msxrl_models" / "keep.onnx"
    assert not (installation.site / "torch").exists()
    assert (
        installation.run_for_json("eval", policy, "--rom", rom, "--stage", 1, "--episodes", 1)["episodes"]
        == 1
    )
    for command in ("play", "record", "replay", "verify", "doctor"):
        assert installation.run(command, "--help").returncode == 0
    refused = installation.run("train")
    assert refused.returncode == 1 and "openmsx-rl[train]" in refused.stderr

    installation.install_dependencies("train")
    options = (
        "--rom",
        rom,
        "--run",
        "première",
        "--method",
        "ppo",
        "--minutes",
        0.05,
        "--workers",
        1,
        "--envs",
        2,
    )
    assert (installation.working_directory / installation.run_for_json("train", *options)["policy"]).is_file()
    assert (installation.working_directory / "première" / "report.html").is_file()
