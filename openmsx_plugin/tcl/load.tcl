# Defines the ::rl namespaces. Sourcing this file changes nothing in openMSX.

namespace eval ::rl {
    namespace export get_plugin_directory get_environment raise_user_error format_error log_error \
        read_file write_file cancel_callbacks add_system_roms

    variable plugin_directory [file dirname [file normalize [info script]]]

    proc get_plugin_directory {} {
        variable plugin_directory
        return $plugin_directory
    }

    # Returns MSXRL_<name>, or "" if it is unset: Windows has no empty environment variables.
    proc get_environment {name} {
        if {[info exists ::env(MSXRL_$name)]} {return $::env(MSXRL_$name)}
    }

    # Raises an error caused by invalid input, which is reported without a stack trace.
    proc raise_user_error {message} {
        return -code error -errorcode {RL USER} $message
    }

    # `options` is the return options dict from "catch" or "try".
    proc format_error {message options} {
        expr {[dict get $options -errorcode] eq {RL USER} ? $message : [dict get $options -errorinfo]}
    }

    # Appends to MSXRL_LOG by path, because on Windows openMSX reopens stderr on its parent's console.
    proc log_error {message} {
        set path [get_environment LOG]
        if {$path eq ""} {return [puts stderr $message]}
        set channel [open $path ab]
        try {puts $channel [encoding convertto utf-8 $message]} finally {close $channel}
    }

    # Returns the file's bytes: all of them, or at most the count given as a second argument.
    proc read_file {path args} {
        set channel [open $path rb]
        try {read $channel {*}$args} finally {close $channel}
    }

    proc write_file {path bytes} {
        set channel [open $path wb]
        try {puts -nonewline $channel $bytes} finally {close $channel}
    }

    # Cancels the pending "after" callbacks whose line in "after info" matches the glob `pattern`.
    proc cancel_callbacks {pattern} {
        foreach line [split [after info] \n] {
            if {[string match $pattern $line] && [regexp {^(after#\d+):} $line -> id]} {after cancel $id}
        }
    }

    proc add_system_roms {} {
        set directory [get_environment SYSTEM_ROMS]
        if {[file isdirectory $directory]} {filepool add -path $directory -types system_rom}
    }
}

apply {{} {
    foreach name {
        zmtp json keyboard
        game_file/expressions game_file/parser game_file/arguments game_file/symbols game_file/start_script
        game_file/declarations game_file/registry game_file/description
        watchpoints ram_decoder game_state rewards episode frames savestate autostart video splits capture server
    } {
        source [file join [::rl::get_plugin_directory] $name.tcl]
    }
}}
