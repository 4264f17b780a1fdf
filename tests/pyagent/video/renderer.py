"""openMSX's own renderer, as the reference for the decoder."""

import os
import select
import shutil
import subprocess
from contextlib import contextmanager

from pyagent.emulator.process import find_openmsx

TIMEOUT = 120  # seconds

SETTINGS = """
set save_settings_on_exit off
set sound_driver null
set auto_enable_reverse off
set renderer [expr {"SDL" in [lindex [openmsx_info setting renderer] 2] ? "SDL" : "SDLGL-PP"}]
set scale_factor [expr {$renderer eq "SDL" ? 1 : 2}]
set throttle on
set speed 10000
set minframeskip 0
set maxframeskip 0
set gamma 1.0
set deinterlace off

proc after_frames {frames ticks command} {
    set length [expr {1368 * ([debug read {VDP regs} 9] & 2 ? 313 : 262)}]
    after time [expr {($frames * $length + $ticks - [machine_info VDP_cycle_in_frame]) / 21477270.0}] $command
}
# Above normal speed frames are skipped whatever the limit, but a change of the limit forces the next one.
proc draw_every_frame {} {
    set ::maxframeskip 1
    set ::maxframeskip 0
    after_frames 1 100000 draw_every_frame
}
draw_every_frame

# With interrupts off and the processor in a one-instruction loop, nothing but the script touches the VDP.
proc freeze_processor {} {
    debug write_block memory 0xE000 [binary format H* f318fe]
    reg pc 0xE000
    reg iff 0
}
"""

SHOW_SCENES = r"""
set double_size [expr {[string match *-size* [help screenshot]] ? "-size 640" : "-doublesize"}]
proc show_scene {n} {
    if {![file exists $::directory/$n.bin]} {exit; return}
    set file [open $::directory/$n.bin rb]
    debug write_block {VDP regs} 0 [read $file $::registers]
    seek $file 28
    debug write_block {VDP palette} 0 [read $file 32]
    debug write_block {physical VRAM} 0 [read $file]
    close $file
    after time 0.07 [list take_screenshot $n]
}
proc take_screenshot {n} {
    screenshot -raw {*}$::double_size $::directory/$n-640.png
    if {$::small} {screenshot -raw $::directory/$n-320.png}
    show_scene [incr n]
}
after time 0.5 {freeze_processor; show_scene 0}
"""


def program(name):
    path = shutil.which(name)
    assert path, f"these tests need {name}"
    return path


@contextmanager
def start_x_server():
    """Start Xvfb on a free display, and yield that display's name."""
    command = [program("Xvfb"), "-displayfd", "1", "-screen", "0", "640x480x24", "-noreset"]
    command += ["-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert select.select([server.stdout], [], [], TIMEOUT)[0], "Xvfb did not start"
            yield ":" + server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def run_openmsx(script, machine, directory, environment):
    """Run a Tcl script, which finds the directory in `$::directory` and ends with `exit`."""
    path = directory / "script.tcl"
    path.write_text(f"set directory {{{directory.as_posix()}}}\n{SETTINGS}{script}")
    result = subprocess.run(
        [find_openmsx(), "-machine", machine, "-script", path],
        env=os.environ | {"OPENMSX_HOME": str(directory / "home"), "SDL_AUDIODRIVER": "dummy"} | environment,
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    assert result.returncode == 0, f"exit code {result.returncode}: {result.stdout}{result.stderr}"


def take_screenshots(scenes, machine, directory, display, small=False):
    """For each scene, its PNGs by width: 640, and 320 too if `small`."""
    for n, scene in enumerate(scenes):
        (directory / f"{n}.bin").write_bytes(scene.registers + scene.palette + scene.memory)
    script = f"set registers {8 if scenes[0].chip.msx1 else 28}\nset small {int(small)}\n{SHOW_SCENES}"
    run_openmsx(script, machine, directory, {"SDL_VIDEODRIVER": "x11", "DISPLAY": display})
    widths = (320, 640) if small else (640,)
    return [{w: (directory / f"{n}-{w}.png").read_bytes() for w in widths} for n in range(len(scenes))]
