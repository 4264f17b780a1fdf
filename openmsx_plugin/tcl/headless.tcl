# The start-up script of an emulator that serves only the agent that launched it.

namespace eval ::rl::headless {
    proc main {} {
        try {
            set channel [::rl::zmtp::connect $::env(MSXRL_PORT)]
            if {[catch prepare_emulator fields options]} {
                set fields [::rl::server::describe_error $fields $options]
            }
            ::rl::server::send_hello $channel $::env(MSXRL_SECRET) $fields
            # tclint-disable-next-line command-args
            after realtime 1 [list ::rl::headless::check_connection $channel -1]
            ::rl::server::serve_requests $channel ::rl::headless::handle_request
        } trap {RL DISCONNECT} {message} {
            ::rl::log_error $message
        } on error {message options} {
            ::rl::log_error [::rl::format_error $message $options]
        } finally {
            after realtime 0 ::rl::headless::shut_down
        }
    }

    # Adds the verb "tag". The tag is removed before any other request, so the machine never runs with it.
    proc handle_request {verb payload} {
        if {[string length $::rl::video::tagged_bytes]} ::rl::video::remove_tag
        switch -exact -- $verb {
            step {::rl::server::run_steps $payload}
            tag {::rl::video::write_tag $payload}
            default {::rl::server::handle_request $verb $payload}
        }
    }

    # A killed agent cannot delete the directory. Machines are deleted first, since each writes its SRAM there.
    proc shut_down {} {
        foreach machine [list_machines] {catch {delete_machine $machine}}
        catch {file delete -force $::env(MSXRL_FOLDER)}
        exit
    }

    # The socket is not read during a long request, so only a write detects that the agent has exited.
    proc check_connection {channel previous_request_count} {
        set request_count [::rl::server::get_request_count]
        if {$request_count == $previous_request_count && [catch {::rl::zmtp::send_ping $channel}]} {
            return [shut_down]
        }
        # tclint-disable-next-line command-args
        after realtime 0.5 [list ::rl::headless::check_connection $channel $request_count]
    }

    proc prepare_emulator {} {
        ::rl::add_system_roms
        # If the ROM path in a state does not exist, openMSX searches the file pool for the ROM's hash.
        filepool add -path [file dirname $::env(MSXRL_ROM)] -types rom
        ::rl::savestate::set_directory $::env(MSXRL_FOLDER)
        ::rl::savestate::set_sram_directory [file join $::env(MSXRL_FOLDER) persistent]
        # openMSX's own scripts register callbacks that draw icons, plug in devices and record history.
        ::rl::cancel_callbacks *
        remove_icon_traces
        set ::throttle off
        # This reduces the number of synchronizations with real time, and does not affect emulation.
        set ::speed 10000
        avoid_notifier_wakeups
        ::rl::server::launch_machine
    }

    # openMSX 18 and 19 redraw their on-screen LEDs from variable traces, which every machine switch triggers.
    proc remove_icon_traces {} {
        foreach name [info globals] {
            foreach trace [lsearch -all -inline -index 1 [trace info variable ::$name] *load_icons*] {
                trace remove variable ::$name {*}$trace
            }
        }
    }

    # openMSX polls Tcl between slices of emulation. A poll that finds the event queue empty wakes Tcl's
    # notifier thread, at a cost of two context switches. Always-writable channels refill the queue in bulk.
    proc avoid_notifier_wakeups {} {
        if {$::tcl_platform(platform) ne "unix"} return
        for {set count 0} {$count < 64} {incr count} {
            chan event [open /dev/null w] writable {;}
        }
    }
}

set save_settings_on_exit off
set renderer none
set sound_driver null
set auto_enable_reverse off
# A restore can issue a warning, and each would leave a widget and two callbacks that slow every step.
set message_callback ""
# openMSX does not call Tcl_Init, so the encoding of paths and of the environment is not initialized.
encoding system utf-8
source [file join $::env(MSXRL_PLUGIN) load.tcl]
# tclint-disable-next-line command-args
after realtime 0 {coroutine ::rl::headless::resume ::rl::headless::main}
