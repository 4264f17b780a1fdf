# Handles the verbs that exist only in a window, and tracks the steps that they run.

namespace eval ::rl::requests {
    namespace export reset_play_state handle_request toggle_controller get_step_count get_status_lines \
        get_latency_percentiles format_latency

    variable caption
    # Whose keys are played: policy, human, or human_only if there is no policy.
    variable controller
    # The key matrix and the value estimate of the last step.
    variable last_action
    variable step_count
    # Microseconds from the end of each step's last frame to the arrival of the next action.
    variable latencies
    variable step_end_time

    proc reset_play_state {} {
        variable caption "Waiting for the agent"
        variable controller policy
        variable last_action {}
        variable step_count 0
        variable latencies {}
        ::rl::instructions::reset_instructions
    }

    proc get_step_count {} {return $::rl::requests::step_count}

    proc handle_request {verb payload} {
        switch -exact -- $verb {
            act {run_action $payload}
            begin {begin_episode $payload}
            hurry {set_fast_forward [expr {$payload eq "\1"}]}
            caption {
                variable caption [decode_text $payload 80]
                return
            }
            told {::rl::instructions::pop_instruction}
            goal {::rl::instructions::set_goal_caption [decode_text $payload 200]}
            say {::rl::overlay::show_message [decode_text $payload 1000]}
            person {
                variable controller human_only
                return
            }
            bye {throw {RL DISCONNECT} [decode_text $payload 1000]}
            default {forward_to_server $verb $payload}
        }
    }

    proc decode_text {payload max_length} {
        string range [encoding convertfrom utf-8 $payload] 0 $max_length-1
    }

    proc forward_to_server {verb payload} {
        set reply [::rl::server::handle_request $verb $payload]
        if {$verb eq "settings" && [::rl::capture::is_enabled]} {
            ::rl::session::override_settings {gamma 1.0 deinterlace off minframeskip 0 maxframeskip 0}
        }
        return $reply
    }

    # Runs one step. While the human has control, their keys replace the agent's.
    proc run_action {payload} {
        variable controller
        variable step_count
        variable latencies
        variable step_end_time
        if {$step_count} {lappend latencies [expr {[clock microseconds] - $step_end_time}]}
        if {[binary scan $payload a13r input value] != 2} {
            ::rl::raise_user_error "expected an input of 13 bytes and a value of 4 bytes"
        }
        lassign [::rl::server::parse_input $input] keys frames delay
        set is_human [expr {$controller ne "policy"}]
        set human_keys [::rl::input::read_keys]
        if {$is_human} {
            set keys $human_keys
            set delay 0
            ::rl::rewards::reset_idle_steps
        }
        variable last_action [list $keys $value]
        set record [::rl::episode::run_step $keys $frames $delay]
        set step_end_time [clock microseconds]
        if {[set cause [::rl::machine::detect_change]] ne ""} {throw {RL DISCONNECT} $cause}
        incr step_count
        ::rl::overlay::add_record $record
        set flags [expr {$is_human | [::rl::instructions::has_instruction] << 1}]
        binary format ca11ca1a* $flags $keys $frames [string index $record 2] \
            [::rl::server::pack_response [list $record]]
    }

    # Begins an episode from the machine's current state, after 8 frames in which values are confirmed.
    proc begin_episode {payload} {
        if {![binary scan $payload wu seed]} {
            ::rl::raise_user_error "expected a seed of 8 bytes"
        }
        ::rl::episode::clear_episode
        for {set frame 0} {$frame < 8} {incr frame} {::rl::episode::run_idle_step 1}
        ::rl::server::pack_response [list [::rl::episode::begin_episode $seed 0]]
    }

    # With the throttle off few frames are rendered, so a game that uses screenshots keeps its normal speed.
    proc set_fast_forward {enabled} {
        if {$enabled && ![::rl::capture::is_enabled]} {
            ::rl::session::override_settings {throttle off mute on}
        } else {
            ::rl::session::restore_settings throttle mute
        }
        return
    }

    proc toggle_controller {} {
        variable controller
        if {![::rl::session::is_active]} {
            ::rl::raise_user_error "no policy is playing"
        }
        set controller [dict get {policy human human policy human_only human_only} $controller]
        return
    }

    proc get_status_lines {} {
        variable caption
        variable controller
        variable last_action
        if {![llength $last_action]} {return [list $caption]}
        lassign $last_action keys value
        set action "action [get_action_name $keys]"
        if {$controller ne "human_only"} {
            # "format" rejects NaN.
            append action "   value [expr {[catch {format %.2f $value} text] ? $value : $text}]"
        }
        set label [dict get {
            policy "policy plays (F6 takes control)" human "you play (F6 returns control)" human_only "you play"
        } $controller]
        list "$caption: $label   $action" {*}[split [::rl::instructions::get_goal_caption] \n] \
            {*}[::rl::overlay::format_game_state]
    }

    proc get_action_name {matrix} {
        dict for {name keys} [dict get [::rl::server::get_game] actions] {
            if {[::rl::keyboard::encode_keys $keys] eq $matrix} {return $name}
        }
        join [::rl::keyboard::decode_keys $matrix] +
    }

    # Returns median and p99 in milliseconds, or an empty dict if no step has been timed.
    proc get_latency_percentiles {} {
        variable latencies
        set sorted [lsort -integer $latencies]
        if {![llength $sorted]} return
        dict map {name quantile} {median 0.5 p99 0.99} {
            format %.2f [expr {[lindex $sorted [expr {int(ceil($quantile * [llength $sorted])) - 1}]] / 1000.0}]
        }
    }

    proc format_latency {} {
        set latency [get_latency_percentiles]
        if {![dict size $latency]} return
        return "Frame to action: median [dict get $latency median] ms, 99th percentile [dict get $latency p99] ms."
    }
}
