# The start-up script of an openMSX that shows "movie.omr" and then closes.

namespace eval ::rl::replay_window {
    proc start_replay {} {
        try {
            if {$::env(MSXRL_SCALE)} {set ::scale_factor $::env(MSXRL_SCALE)}
            set ::speed $::env(MSXRL_SPEED)
            filepool add -path [file dirname $::env(MSXRL_ROM)] -types rom
            # Otherwise a key press would stop the replay.
            reverse loadreplay -viewonly [file join $::env(MSXRL_FOLDER) movie.omr]
            exit_at_end
        } on error {message} {
            puts stderr $message
            exit 1
        }
    }

    # This polls in real time, since seeking with the reverse bar drops "after time" callbacks.
    proc exit_at_end {} {
        if {[dict get [reverse status] status] eq "replaying"} {
            after realtime 0.05 ::rl::replay_window::exit_at_end
        } else {
            set ::pause on
            after realtime 1 exit
        }
    }
}

set save_settings_on_exit off
# A new home has no SRAM, and openMSX would show a warning over the game.
set message_callback ""
encoding system utf-8
after realtime 0 ::rl::replay_window::start_replay
