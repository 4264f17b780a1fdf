# Replaces a game: the processor stops, and each frame's changes to RAM come from a file.
# Line N of the file holds the addresses and values that change at frame N.

namespace eval ::scripted_ram {
    variable script [file join $::env(SCRIPTED_RAM_DIRECTORY) frames.txt]
    variable lines {}

    proc advance {frames} {
        variable script
        variable lines
        set now [::rl::game_state::get_frame_count]
        set first [expr {$now + 1}]
        if {!$now} {
            # The BIOS has to page RAM in first.
            ::rl::frames::run_frames 60
            debug write_block memory 0xC000 [binary format x8192]
            set channel [open $script]
            set lines [split [read $channel] \n]
            close $channel
            set first 0
        }
        foreach line [lrange $lines $first [expr {$now + $frames}]] {
            foreach {address value} $line {debug write memory $address $value}
        }
    }
}

interp alias {} ::rl::frames::advance_frames {} ::scripted_ram::advance
