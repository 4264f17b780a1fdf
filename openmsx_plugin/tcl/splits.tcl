# Records the VDP's settings at each line interrupt, with which a game changes the display in mid-frame.
# Probes do not affect emulation, and run no code in a game that has no line interrupts.

namespace eval ::rl::splits {
    namespace export set_enabled set_probes remove_probes read_splits

    variable is_enabled 0
    variable probe_ids {}
    # For each band of the frame numbered `frame`: its last line, then its registers and palette.
    variable bands {}
    variable frame -1

    proc set_enabled {enabled} {
        remove_probes
        variable is_enabled $enabled
        set_probes
    }

    # Probes belong to one machine and are not saved with it, so this follows every machine switch.
    proc set_probes {} {
        if {$::rl::splits::is_enabled} {add_probe VDP.IRQhorizontal ::rl::splits::record_line_interrupt}
    }

    proc add_probe {name command} {
        lappend ::rl::splits::probe_ids [debug probe set_bp $name {} $command]
    }

    proc remove_probes {} {
        variable probe_ids
        # In a window, the user may have removed them or replaced the machine.
        foreach id $probe_ids {catch {debug probe remove_bp $id}}
        set probe_ids {}
        variable frame -1
    }

    # A band has the settings from before the interrupt, and ends on the line on which the handler clears it.
    proc record_line_interrupt {} {
        variable bands
        variable frame
        if {[debug probe read VDP.IRQhorizontal]} {
            if {$frame != [machine_info VDP_frame_count]} {set bands {}}
            set frame [machine_info VDP_frame_count]
            append_band
            if {[llength $::rl::splits::probe_ids] == 1} {
                add_probe VDP.IRQvertical ::rl::splits::record_display_end
            }
        } elseif {$frame == [machine_info VDP_frame_count]} {
            lset bands end-1 [machine_info VDP_msx_y_pos]
        }
    }

    proc record_display_end {} {
        if {$::rl::splits::frame == [machine_info VDP_frame_count] && [debug probe read VDP.IRQvertical]} append_band
    }

    proc append_band {} {
        lappend ::rl::splits::bands [machine_info VDP_msx_y_pos] \
            [::rl::video::read_video [::rl::video::read_registers] {}]
    }

    # Returns the packed bands of the frame that has just ended, or nothing if it had no line interrupt.
    proc read_splits {} {
        variable bands
        if {$::rl::splits::frame < 0 || $::rl::splits::frame != [machine_info VDP_frame_count] - 1} return
        binary format [string repeat sa* [expr {[llength $bands] / 2}]] {*}$bands
    }
}
