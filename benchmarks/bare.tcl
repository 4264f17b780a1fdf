# Times openMSX without the plugin: restores a state repeatedly, then runs unthrottled for MSXRL_SECONDS of
# emulated time. Writes frames and restores per second to rates.txt in MSXRL_FOLDER.

namespace eval ::bare {
    proc measure_restore_rate {} {
        set state [file join $::env(MSXRL_FOLDER) state.oms]
        # The plugin repacks its states, so store the same machine in openMSX's own format.
        store_machine [set machine [restore_machine $state]] $state
        delete_machine $machine
        set restore_count 50
        set microseconds 0
        for {set index 0} {$index < $restore_count} {incr index} {
            set start_time [clock microseconds]
            set machine [restore_machine $state]
            incr microseconds [expr {[clock microseconds] - $start_time}]
            set previous_machine [activate_machine]
            activate_machine $machine
            delete_machine $previous_machine
        }
        expr {1e6 * $restore_count / $microseconds}
    }

    proc measure_frame_rate {} {
        set start_frame [machine_info VDP_frame_count]
        set start_time [clock microseconds]
        # tclint-disable-next-line command-args
        after time $::env(MSXRL_SECONDS) [info coroutine]
        yield
        expr {1e6 * ([machine_info VDP_frame_count] - $start_frame) / ([clock microseconds] - $start_time)}
    }

    proc main {} {
        try {
            set restore_rate [measure_restore_rate]
            set frame_rate [measure_frame_rate]
            set channel [open [file join $::env(MSXRL_FOLDER) rates.txt] w]
            puts $channel "$frame_rate $restore_rate"
            close $channel
        } on error {message} {
            puts stderr $message
        }
        exit
    }
}

set save_settings_on_exit off
set renderer none
set sound_driver null
set auto_enable_reverse off
set message_callback ""
set throttle off
set speed 10000
# As in the plugin's headless.tcl, always-writable channels keep Tcl's notifier thread asleep.
if {$tcl_platform(platform) eq "unix"} {
    for {set index 0} {$index < 64} {incr index} {chan event [open /dev/null w] writable {;}}
}
# tclint-disable-next-line command-args
after realtime 0 {coroutine ::bare::main_coroutine ::bare::main}
