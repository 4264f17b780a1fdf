# The start-up script of the window that `msxrl play` or `msxrl record` opens.

namespace eval ::rl::window {
    proc main {} {
        try {
            ::rl::session::start_from_environment
        } on error {message options} {
            ::rl::log_error [::rl::format_error $message $options]
            exit 1
        }
    }
}

# Paths are passed in UTF-8, whatever the locale.
encoding system utf-8
source [file join $::env(MSXRL_PLUGIN) console rl.tcl]
# The overlay needs a window, and openMSX 20 opens it only after the start-up scripts' timers have run.
# tclint-disable-next-line command-args
after frame {after realtime 0 ::rl::window::main}
