# The start-up script of an openMSX that turns the files "state" and "inputs" into "movie.omr".
# It then plays that back, and writes where it ends to "status".

namespace eval ::rl::export {
    proc begin {} {
        coroutine resume main
    }

    proc main {} {
        try {
            set path [file join $::env(MSXRL_FOLDER) movie.omr]
            prepare
            record $path
            # Loading replaces the machine, which must not happen inside its own "after time" callback.
            after realtime 0 ::rl::export::resume
            yield
            reverse loadreplay -goto end $path
            set channel [open [file join $::env(MSXRL_FOLDER) status] w]
            puts $channel [::rl::server::get_status]
            close $channel
            exit
        } on error {message} {
            puts stderr $message
            exit 1
        }
    }

    proc contents {name} {
        set channel [open [file join $::env(MSXRL_FOLDER) $name] rb]
        try {read $channel} finally {close $channel}
    }

    proc prepare {} {
        # openMSX's own scripts would plug devices in.
        foreach line [split [after info] \n] {
            if {[regexp {^(after#\d+):} $line -> id]} {after cancel $id}
        }
        set ::throttle off
        set ::speed 10000
        if {[file isdirectory $::env(MSXRL_SYSTEM_ROMS)]} {
            filepool add -path $::env(MSXRL_SYSTEM_ROMS) -types system_rom
        }
        ::rl::server::set_game [::rl::registry::find_game $::env(MSXRL_FOLDER) generic ""]
        ::rl::savestate::set_directory $::env(MSXRL_FOLDER)
        ::rl::savestate::restore_unchecked [contents state]
        ::rl::episode::clear_episode
    }

    proc record {path} {
        set inputs [contents inputs]
        reverse start
        for {set at 0} {[binary scan $inputs @${at}a11cucu keys frames delay] == 3} {incr at 13} {
            ::rl::episode::run_step $keys $frames $delay
            if {$::env(MSXRL_IMITATE_READS)} {record_touch}
        }
        # With one snapshot, whoever plays it emulates every input.
        reverse savereplay -maxnofextrasnapshots 0 $path
    }

    # openMSX does not record the read of ::rl::video::touch_vram. It does record a write, which takes the same
    # access slot, so the byte is put back as it is. An idle command engine has no slot to lose.
    proc record_touch {} {
        if {[debug size {physical VRAM}] > 0x4000 && [debug read {VDP status regs} 2] & 1} {
            debug write {physical VRAM} 0 [debug read {physical VRAM} 0]
        }
    }
}

set save_settings_on_exit off
set renderer none
set sound_driver null
set auto_enable_reverse off
encoding system utf-8
source [file join $::env(MSXRL_PLUGIN) load.tcl]
after realtime 0 ::rl::export::begin
