# Serves an agent from the user's own openMSX, and restores its input and settings when the session ends.

namespace eval ::rl::session {
    namespace export start_with_new_agent start_with_address start_from_environment stop_session is_active \
        get_status override_settings restore_settings

    # The window is frozen while the plugin waits for a request, so these timeouts are short.
    variable action_timeout_milliseconds 750
    variable setup_timeout_milliseconds 5000
    # The agent's first start compiles its video decoder.
    variable start_timeout_seconds 120

    variable is_active 0
    variable end_message "No session has run yet."
    variable channel ""
    variable hello_fields
    # In "clock milliseconds".
    variable last_send_time
    # Setting -> the user's value, for each openMSX setting that the session has overridden.
    variable original_settings {}

    proc is_active {} {return $::rl::session::is_active}

    proc start_with_new_agent {agent_arguments game_selector} {
        start_on_user_machine $game_selector \
            [list ::rl::agent::start_agent $agent_arguments ::rl::session::connect_or_fail ::rl::session::fail_session]
        set console_key [expr {$::tcl_platform(os) eq "Darwin" ? "Cmd+L" : "F10"}]
        return "Starting the agent. $console_key closes the console, and \"rl stop\" ends the session."
    }

    proc start_with_address {address game_selector} {
        start_on_user_machine $game_selector [list connect_to_agent $address]
    }

    # For a window that `msxrl` has opened.
    proc start_from_environment {} {
        variable hello_fields
        create_state_directory
        if {[catch ::rl::server::launch_machine hello_fields options]} {
            set hello_fields [::rl::server::describe_error $hello_fields $options]
            catch {open_connection $::env(MSXRL_ADDRESS)}
            file delete -force [::rl::savestate::get_directory]
            return [exit]
        }
        ::rl::savestate::delete_pending_machine
        lappend hello_fields under_way false
        activate_session
        connect_or_fail $::env(MSXRL_ADDRESS)
    }

    # `connect_command` starts the connection to the agent.
    proc start_on_user_machine {game_selector connect_command} {
        if {[is_active]} {
            ::rl::raise_user_error "a session is already running; \"rl stop\" ends it"
        }
        set game [::rl::machine::find_game $game_selector]
        ::rl::watch::stop_watching
        set rom [::rl::machine::get_inserted_rom]
        variable hello_fields [::rl::server::load_cartridge $game [machine_info config_name] \
            [list [dict get $rom path] -romtype [dict get $rom mapper]] [dict get $rom sha1]]
        lappend hello_fields under_way [::rl::json::encode_boolean [::rl::machine::is_game_in_progress $game]]
        create_state_directory
        lappend hello_fields {*}[::rl::server::describe_vdp]
        activate_session
        if {[catch {{*}$connect_command} message]} {
            deactivate_session
            ::rl::raise_user_error $message
        }
    }

    proc create_state_directory {} {
        close [file tempfile path openmsx-rl]
        file delete $path
        file mkdir $path
        ::rl::savestate::set_directory $path
    }

    proc activate_session {} {
        variable start_timeout_seconds
        variable is_active 1
        variable last_send_time 0
        ::rl::requests::reset_play_state
        ::rl::savestate::adopt_active_machine
        override_settings {pause on message_callback ::rl::session::filter_message}
        ::rl::input::capture_input [dict get [::rl::server::get_game] buttons]
        ::rl::overlay::create_overlay
        ::rl::machine::start_monitor
        after quit {::rl::session::stop_session "openMSX was closed"}
        # tclint-disable-next-line command-args
        after realtime $start_timeout_seconds ::rl::session::handle_start_timeout
        poll_session
    }

    proc connect_to_agent {address} {
        open_connection $address
        # tclint-disable-next-line command-args
        after realtime 0 {coroutine ::rl::session::resume ::rl::session::serve_agent}
        return
    }

    proc connect_or_fail {address} {
        if {[catch {connect_to_agent $address} message]} {fail_session $message}
    }

    proc open_connection {address} {
        variable channel
        variable hello_fields
        variable action_timeout_milliseconds
        if {![regexp {^(?:tcp://)?(?:127\.0\.0\.1|localhost):(\d{1,5})/(\w+)$} $address -> port secret]} {
            ::rl::raise_user_error \
                "expected a loopback address, as \"msxrl play --wait\" prints it: 127.0.0.1:PORT/SECRET"
        }
        ::rl::zmtp::set_timeout $action_timeout_milliseconds
        if {[catch {::rl::zmtp::connect $port 0} result]} {
            ::rl::raise_user_error "no agent is listening at port $port: $result"
        }
        set channel $result
        ::rl::server::send_hello $channel $secret $hello_fields
    }

    proc serve_agent {} {
        variable channel
        variable setup_timeout_milliseconds
        ::rl::zmtp::set_timeout $setup_timeout_milliseconds
        ::rl::cancel_callbacks *::rl::session::handle_start_timeout*
        restore_settings pause
        try {
            ::rl::server::serve_requests $channel ::rl::session::handle_request
        } trap {RL DISCONNECT} {message} {
            stop_session $message
        } trap POSIX {} {
            stop_session "the agent closed the connection"
        } on error {message} {
            fail_session $message
        }
    }

    proc handle_request {verb payload} {
        variable action_timeout_milliseconds
        variable setup_timeout_milliseconds
        try {
            ::rl::requests::handle_request $verb $payload
        } finally {
            variable last_send_time [clock milliseconds]
            ::rl::zmtp::set_timeout \
                [expr {[::rl::requests::get_step_count] ? $action_timeout_milliseconds : $setup_timeout_milliseconds}]
        }
    }

    proc poll_session {} {
        variable channel
        variable last_send_time
        if {[set cause [::rl::machine::detect_change]] ne ""} {return [stop_session $cause]}
        # A paused emulator sends no replies, so a keepalive prevents the agent's timeout. It is sent only
        # then, because Nagle's algorithm would delay a reply that followed it by 40 ms.
        if {$channel ne "" && [clock milliseconds] - $last_send_time > 1000} {
            set last_send_time [clock milliseconds]
            if {[catch {::rl::zmtp::send_message $channel \2}]} {
                return [stop_session "the agent closed the connection"]
            }
        }
        # openMSX shows tabs while a replaced machine awaits deletion, and does not remove them afterwards.
        if {[llength [list_machines]] == 1} {osd destroy tabbed_machine_view}
        ::rl::overlay::draw_lines [::rl::requests::get_status_lines]
        after realtime 0.1 ::rl::session::poll_session
    }

    proc get_status {} {
        variable end_message
        if {![is_active]} {return $end_message}
        join [list {*}[::rl::requests::get_status_lines] \
            "[::rl::requests::get_step_count] steps. [::rl::requests::format_latency]"] \n
    }

    proc handle_start_timeout {} {
        variable start_timeout_seconds
        fail_session "the agent did not start within $start_timeout_seconds seconds"
    }

    proc fail_session {cause} {stop_session $cause error}

    proc stop_session {cause {level info}} {
        variable channel
        if {![is_active]} return
        set close_message [::rl::json::encode_object [list cause [::rl::json::encode_string $cause] \
            latency_ms [::rl::json::encode_object [::rl::requests::get_latency_percentiles]]]]
        catch {::rl::zmtp::send_message $channel \3[encoding convertto utf-8 $close_message]}
        deactivate_session
        set sentence [string trimright [string toupper $cause 0 0] .]
        variable end_message [string trim "$sentence. The session has ended. [::rl::requests::format_latency]"]
        ::rl::overlay::show_message $end_message $level
    }

    proc deactivate_session {} {
        variable is_active 0
        variable channel
        ::rl::cancel_callbacks *::rl::session::*
        if {[info coroutine] eq ""} {catch {rename ::rl::session::resume ""}}
        # Closing with an unread request would reset the connection, which could lose the close message.
        catch {read $channel 65536}
        catch {close $channel}
        set channel ""
        ::rl::agent::cancel_start
        ::rl::machine::stop_monitor
        ::rl::keyboard::release_all_keys
        ::rl::watchpoints::remove_watchpoints
        ::rl::splits::set_enabled 0
        ::rl::capture::disable_capture
        ::rl::overlay::destroy_overlay
        ::rl::input::release_input
        restore_settings
        after realtime 0 ::rl::savestate::delete_pending_machine
        file delete -force [::rl::savestate::get_directory]
    }

    proc override_settings {settings} {
        variable original_settings
        dict for {name value} $settings {
            if {![dict exists $original_settings $name]} {dict set original_settings $name [set ::$name]}
            set ::$name $value
        }
    }

    # Restores the named settings, or all if none is named.
    proc restore_settings {args} {
        variable original_settings
        dict for {name value} $original_settings {
            if {![llength $args] || $name in $args} {
                set ::$name $value
                dict unset original_settings $name
            }
        }
    }

    # Hides the start-up warnings of machines created while fast-forwarding, and notices of our screenshots.
    proc filter_message {text args} {
        variable original_settings
        set callback [dict get $original_settings message_callback]
        if {$callback ne "" && ![dict exists $original_settings throttle] && ![string match *capture.png $text]} {
            {*}$callback $text {*}$args
        }
    }
}
