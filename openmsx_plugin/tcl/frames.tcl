# Advances emulated time, for a caller in a coroutine. Between calls the machine does not run.

namespace eval ::rl::frames {
    namespace export get_frame_rate advance_frames run_frames

    # The list that resumes the calling coroutine. Tcl caches the command's lookup in it, and parses no script.
    variable resume_command {}
    variable coroutine_name ""

    proc get_frame_rate {} {
        expr {[debug read {VDP regs} 9] & 2 ? 50 : 60}
    }

    proc advance_frames {frames} {
        if {$::rl::capture::is_enabled} {::rl::capture::render_frames $frames} else {run_frames $frames}
    }

    # Runs to the start of a later frame. "after frame" never fires without a renderer, so this schedules
    # a time just past the frame boundary, and reschedules if the game has switched to 50 Hz meanwhile.
    proc run_frames {frames} {
        variable resume_command
        variable coroutine_name
        if {[info coroutine] ne $coroutine_name} {set resume_command [list [set coroutine_name [info coroutine]]]}
        set target_frame [expr {[machine_info VDP_frame_count] + $frames}]
        while {$frames > 0} {
            # Over more than five frames, a switch to 60 Hz could overshoot by a whole frame.
            if {$frames > 5} {set frames 5}
            # A line has 1,368 VDP ticks, and a second 21,477,270.
            set line_count [expr {[debug read {VDP regs} 9] & 2 ? 313 : 262}]
            set ticks [expr {$frames * $line_count * 1368 - [machine_info VDP_cycle_in_frame]}]
            # tclint-disable-next-line command-args
            after time [expr {($ticks > 0 ? $ticks + 6 : 6) / 21477270.0}] $resume_command
            yield
            if {$::rl::savestate::pending_machine ne ""} {::rl::savestate::delete_pending_machine}
            set frames [expr {$target_frame - [machine_info VDP_frame_count]}]
        }
    }
}
