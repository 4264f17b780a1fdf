# The subcommands of "rl", with their help and tab completion. Each is the procedure run_<name>.

namespace eval ::rl::commands {
    namespace export dispatch_command get_help get_completions
    namespace import ::rl::arguments::*

    # Subcommand -> its arguments, a summary, and the details for "help rl NAME".
    variable subcommands {
        play {{?POLICY? ?-seed N? ?-record MOVIE? ?-game NAME?} {run a policy}
            {POLICY is an .onnx file; the default is the one for Keep. A game in progress
            continues. Otherwise, or with -seed, the machine restarts.
            F6 switches control between you and the policy. F8 toggles the overlay.}}
        record {{?MOVIE? ?-restart? ?-game NAME?} {record your play as a movie}
            {It ends with the game, or at "rl stop". -restart records from power-on even if a game
            is in progress. A joystick maps to the cursor keys and the game's buttons.}}
        connect {{ADDRESS ?-game NAME?} {connect to a waiting agent}
            {"msxrl play --wait" and "msxrl record --wait" print the address.}}
        tell {{PHRASE ?then PHRASE ...?} {give instructions to the running policy}
            {The game file defines the phrases, such as "get the key then go to room 5". It needs a
            policy from "msxrl train --goals", such as keep-goals.onnx.}}
        stop {{} {stop playing, recording or watching} {Every key is released, and every setting restored.}}
        status {{} {show the session's status} {It includes the latency from frame to action.}}
        takeover {{} {switch control between you and the policy} {F6 does the same.}}
        overlay {{} {hide or show the overlay} {F8 does the same.}}
        search {{start|equals N|fell|rose|changed|unchanged|show} {search RAM for an address}
            {Each test keeps the addresses that pass it, compared with the previous test.
            "equals" also accepts N in BCD. "start ?FIRST LAST?" begins a new search, by default
            of 0xC000 to 0xFFFF.}}
        starter {{?NAME?} {create a game file for this cartridge}
            {It is written to your games directory, with the ROM's addresses from openMSX's trainer list.}}
        watch {{?-game NAME?} {show a game file's values while you play}
            {Variables, rewards and end reasons, with no agent. Run it again after an edit.}}
    }

    proc dispatch_command {arguments} {
        variable subcommands
        if {![llength $arguments]} {return [get_help rl]}
        set name [parse_choice [lindex $arguments 0] [dict keys $subcommands]]
        try {
            run_$name {*}[lrange $arguments 1 end]
        } trap {TCL WRONGARGS} {} {
            ::rl::raise_user_error "expected: [get_usage $name]"
        }
    }

    proc run_play {args} {
        set agent_arguments [list play {*}[pop_path args]]
        set options [parse_options $args {-seed {} -record {} -game {}}]
        if {[dict get $options -seed] ne ""} {
            lappend agent_arguments --seed [::rl::expressions::parse_integer [dict get $options -seed] 0 0xFFFFFFFF]
        }
        if {[dict get $options -record] ne ""} {
            lappend agent_arguments --record [file normalize [dict get $options -record]]
        }
        ::rl::session::start_with_new_agent $agent_arguments [dict get $options -game]
    }

    proc run_record {args} {
        set agent_arguments [list record {*}[pop_path args]]
        set options [parse_options $args {-restart no -game {}}]
        if {[dict get $options -restart]} {lappend agent_arguments --restart}
        ::rl::session::start_with_new_agent $agent_arguments [dict get $options -game]
    }

    proc run_connect {address args} {
        ::rl::session::start_with_address $address [dict get [parse_options $args {-game {}}] -game]
    }

    proc run_tell {args} {::rl::instructions::queue_instruction [join $args]}

    proc run_stop {} {
        ::rl::watch::stop_watching
        ::rl::session::stop_session "stopped"
    }

    proc run_status {} {
        expr {[::rl::watch::is_active] ? [join [::rl::watch::get_status_lines] \n] : [::rl::session::get_status]}
    }

    proc run_takeover {} {::rl::requests::toggle_controller}

    proc run_overlay {} {::rl::overlay::toggle_overlay}

    proc run_search {test args} {::rl::search::run_test $test {*}$args}

    proc run_starter {{name ""}} {::rl::starter::write_game_file $name}

    proc run_watch {args} {::rl::watch::start_watching [dict get [parse_options $args {-game {}}] -game]}

    # Removes a leading path from the caller's list, and returns a list of zero or one absolute paths.
    # An absolute path cannot be parsed as an option or a redirection.
    proc pop_path {arguments_name} {
        upvar 1 $arguments_name arguments
        if {![llength $arguments] || [string match -* [lindex $arguments 0]]} return
        set arguments [lassign $arguments path]
        list [file normalize $path]
    }

    proc get_usage {name} {
        variable subcommands
        string trim "rl $name [lindex [dict get $subcommands $name] 0]"
    }

    proc get_help {command {name ""} args} {
        variable subcommands
        if {[dict exists $subcommands $name]} {
            lassign [dict get $subcommands $name] - summary details
            return "[get_usage $name]\n[string toupper $summary 0 0].\n[regsub -all {\n +} $details \n]"
        }
        set lines [lmap {name entry} $subcommands {format "  rl %-9s %s" $name [lindex $entry 1]}]
        return "Reinforcement learning on MSX games.\n[join $lines \n]\nFor details, type \"help rl play\" and so on."
    }

    proc get_completions {command args} {
        variable subcommands
        set name [lindex $args 0]
        set prefix [lindex $args end]
        if {[llength $args] < 2} {return [dict keys $subcommands]}
        if {![dict exists $subcommands $name]} return
        if {$name eq "tell"} {return [::rl::instructions::get_completions [lrange $args 1 end]]}
        if {$name eq "search"} {return [::rl::search::get_test_names]}
        if {[lindex $args end-1] eq "-game"} {
            return [::rl::registry::list_game_names [::rl::machine::get_games_directory]]
        }
        if {$name in {play record} && ![string match -* $prefix]} {return [utils::file_completion $prefix]}
        regexp -all -inline -- {-[a-z]+} [get_usage $name]
    }
}
