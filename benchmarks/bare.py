"""The speed of openMSX without the plugin, which is the upper bound of ours."""

import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import psutil

from pyagent.emulator.client import Emulator, Setup, open_setup_rom
from pyagent.emulator.process import EmulatorProcess
from pyagent.errors import MsxError

STEP_COUNT = 3000
FRAMESKIP = 4
_TIMEOUT_SECONDS = 120


class BareRates(NamedTuple):
    steps_per_second: float  # with no key held
    restores_per_second: float


def measure_bare_openmsx(setup: Setup) -> BareRates:
    """Measure from the start of play, on one core."""
    with Emulator.launch(setup) as emulator:
        emulator.start()
        state, emulated_seconds = emulator.clone(), FRAMESKIP * STEP_COUNT / emulator.get_status().frame_rate
    with tempfile.TemporaryDirectory() as directory:
        home = Path(directory)
        # openMSX's savestate follows the plugin's length-prefixed variables.
        (home / "state.oms").write_bytes(state[4 + int.from_bytes(state[:4], "little") :])
        script, variables = Path(__file__).with_suffix(".tcl"), {"SECONDS": emulated_seconds}
        with closing(
            EmulatorProcess(
                setup.openmsx, script, variables, rom=open_setup_rom(setup), headless=True, home=home
            )
        ) as process:
            if hasattr(psutil.Process, "cpu_affinity"):
                psutil.Process(process.pid).cpu_affinity(psutil.Process().cpu_affinity()[-1:])
            process.wait(_TIMEOUT_SECONDS)
            if not (home / "rates.txt").exists():
                reason = process.get_exit_reason() or f"no result in {_TIMEOUT_SECONDS} s"
                raise MsxError(f"the benchmark of bare openMSX failed: {reason}")
        frames_per_second, restores_per_second = map(float, (home / "rates.txt").read_text().split())
    return BareRates(frames_per_second / FRAMESKIP, restores_per_second)
