import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openmsx_plugin import TCL_DIRECTORY
from pyagent.emulator.client import Emulator, Setup
from pyagent.emulator.protocol import NO_KEYS, pack_input
from pyagent.errors import PluginError

ROOT = Path(__file__).parents[2]
MSX1_V9938_CONFIG = """<?xml version="1.0" ?>
<!DOCTYPE msxconfig SYSTEM 'msxconfig2.dtd'>
<msxconfig><info><type>MSX</type></info><devices>
<primary slot="0"><RAM id="RAM"><mem base="0x0000" size="0x10000"/></RAM></primary>
<primary external="true" slot="1"/>
<VDP id="VDP"><io base="0x98" num="4"/><version>V9938</version><vram>16</vram></VDP>
</devices></msxconfig>
"""


@pytest.fixture(scope="module")
def emulator():
    with Emulator.launch(Setup()) as emulator:
        emulator.start()
        yield emulator


def call(emulator, verb, payload=b""):
    emulator.connection.send(verb, payload)
    return bytes(emulator.connection.receive(30))


def test_a_tcl_error_reaches_python_with_its_cause_and_the_emulator_goes_on(emulator):
    with pytest.raises(PluginError, match=r"(?s)Invalid address.*debug read_block.*::rl::video::read_video"):
        emulator.read_video([(0x7FFFFFF, 1)])
    before = emulator.get_status().frames
    emulator.step(pack_input(NO_KEYS, 3, 0))
    assert emulator.get_status().frames == before + 3


@pytest.mark.parametrize(
    ("verb", "payload", "message"),
    [
        (b"eval", b"exit", 'unknown verb "eval"'),
        (b"act", bytes(17), 'unknown verb "act"'),
        (b"step", b"", "expected 1 to 65536 inputs"),
        (b"step", bytes(14), "expected 1 to 65536 inputs"),
        (b"step", pack_input(NO_KEYS, 1, 0) * 65537, "expected 1 to 65536 inputs"),
        (b"step", pack_input(NO_KEYS, 0, 0), "at least one frame"),
        (b"step", pack_input(NO_KEYS, 4, 5), "a delay within the frames"),
        (b"reset", b"abc", "expected a seed"),
        (b"restore", b"not a state", "not a state"),
        (b"peek", struct.pack("<3I", 0, 1, 2), "pairs of address and length"),
        (b"view", struct.pack("<2I", 0, 1 << 30), "256 KiB at most"),
        (b"settings", b"colour red", "expected one of: observe"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_request_is_refused_and_moves_nothing(emulator, verb, payload, message):
    before = emulator.get_status()
    with pytest.raises(PluginError, match=message):
        call(emulator, verb, payload)
    assert emulator.get_status() == before


@pytest.mark.parametrize("form", ["sticky {%s}", "max_steps {%s}", "{%s} 1", "weights {step {%s}}", "%s"])
def test_tcl_in_a_request_stays_text(emulator, tmp_path, form):
    with pytest.raises(PluginError):
        call(emulator, b"settings", (form % f"[file mkdir {tmp_path / 'ran'}]").encode())
    assert not (tmp_path / "ran").exists()


@given(
    st.sampled_from([b"settings", b"restore", b"peek", b"view", b"room", b"", b"\xff"]),
    st.binary(max_size=40),
)
def test_any_bytes_get_an_answer(emulator, verb, payload):
    before = emulator.get_status()
    try:
        call(emulator, verb, payload)
    except PluginError as error:
        assert str(error)
    assert emulator.get_status() == before


def test_the_protocol_page_has_every_verb():
    page = (ROOT / "docs" / "protocol.md").read_text()
    for script in ("server.tcl", "console/requests.tcl"):
        switch = (
            (TCL_DIRECTORY / script)
            .read_text()
            .partition("switch -exact -- $verb {\n")[2]
            .partition("default")[0]
        )
        indent = re.match(" *", switch)[0]
        verbs = re.findall(rf"^{indent}(\w+) {{", switch, re.MULTILINE)
        assert len(verbs) > 5
        assert [verb for verb in verbs if f"| `{verb}` |" not in page] == []


def test_a_client_written_from_the_protocol_page_plays_an_episode():
    command = [sys.executable, ROOT / "examples" / "raw_client.py"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=60).stdout)
    assert (result["steps"], result["reason"]) == (200, "time_limit")
    assert result["return"] > 0
    assert 0 < result["x"] < 256


def test_namespaces_call_only_exported_procedures_and_write_only_their_own_variables():
    sources = [path.read_text() for path in TCL_DIRECTORY.rglob("*.tcl")]
    exports, foreign_uses = set(), set()
    for source in sources:
        source = re.sub(r"(?m)^\s*#.*", "", source).replace("\\\n", "")
        owner = match[1] if (match := re.search(r"namespace eval ::rl::(\w+)", source)) else None
        for names in re.findall(r"(?m)^ +namespace export (.*)", source):
            exports |= {(owner, name) for name in names.split()}
        # Any use other than a read with $, which excludes set, incr, append and upvar.
        foreign_uses |= {use for use in re.findall(r"(?<!\$)::rl::(\w+)::(\w+)", source) if use[0] != owner}
    assert len(foreign_uses) > 50
    assert foreign_uses - exports == set()


def test_the_hello_reports_the_v9938_of_an_msx1_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENMSX_HOME", str(tmp_path))
    (machines := tmp_path / "share" / "machines").mkdir(parents=True)
    with Emulator.launch(Setup(machine="C-BIOS_MSX1")) as emulator:
        assert emulator.vdp in ("TMS9929A", "TMS9918A")  # with C-BIOS 0.28 and 0.29
        assert emulator.msx1
    (machines / "MSX1_V9938.xml").write_text(MSX1_V9938_CONFIG)
    with Emulator.launch(Setup(machine="MSX1_V9938")) as emulator:
        assert (emulator.vdp, emulator.msx1, emulator.vram_bytes) == ("V9938", False, 0x4000)
