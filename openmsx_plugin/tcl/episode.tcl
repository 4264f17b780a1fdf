# Runs the steps of an episode: sticky actions, termination and truncation, and each step's record.

namespace eval ::rl::episode {
    namespace export set_game get_builtin_reasons get_reasons get_setting_names update_settings clear_episode \
        begin_episode run_step run_idle_step pack_record is_running get_step_count get_end_reason \
        seed_generator sample_uniform get_state set_state

    variable builtin_reasons {death stage_cleared time_limit stuck}
    # End reasons, indexed by their code. Code 0 is none.
    variable reasons
    # Each setting is also a variable of this namespace.
    variable default_settings {
        sticky 0.25 max_steps 27000 stuck_steps 1000 start_wait 30 end_on_death 0 end_on_stage 0 random_start 0
    }
    variable has_position 0
    # Its keys are the end reasons that are also reward components.
    variable end_rewards {}

    variable is_running 0
    variable step_count 0
    # 0 running, 1 terminated, 2 truncated.
    variable status 0
    variable reason_code 0
    variable random_state 1
    variable saved_variables {is_running step_count status reason_code random_state}

    proc set_game {game} {
        variable builtin_reasons
        variable default_settings
        variable reasons [concat {{}} $builtin_reasons [dict keys [dict get $game ends]]]
        variable has_position [expr {[dict exists $game variables room] || [dict exists $game variables x]}]
        variable end_rewards [dict get $game end_rewards]
        update_settings $default_settings
        ::rl::autostart::clear_cache
    }

    proc get_builtin_reasons {} {return $::rl::episode::builtin_reasons}

    proc get_reasons {} {return $::rl::episode::reasons}

    proc get_setting_names {} {dict keys $::rl::episode::default_settings}

    proc is_running {} {return $::rl::episode::is_running}

    proc get_step_count {} {return $::rl::episode::step_count}

    # Returns "" unless the episode has ended.
    proc get_end_reason {} {lindex [get_reasons] $::rl::episode::reason_code}

    proc update_settings {settings} {
        dict for {name value} $settings {variable $name $value}
    }

    proc get_state {} {
        variable saved_variables
        lmap name $saved_variables {set ::rl::episode::$name}
    }

    proc set_state {args} {
        variable saved_variables
        foreach name $saved_variables value $args {variable $name $value}
    }

    # Outside an episode, steps update the game state but have no rewards and no end.
    proc clear_episode {} {
        variable is_running 0
        variable status 0
        variable reason_code 0
    }

    # Starts from the machine's current state, after a random wait if `wait` is 1. Returns the first record.
    proc begin_episode {seed wait} {
        variable start_wait
        clear_episode
        seed_generator $seed
        set frames [expr {$wait ? int([sample_uniform] * ($start_wait + 1)) : 0}]
        if {$frames} {run_idle_step $frames}
        variable is_running 1
        variable step_count 0
        ::rl::rewards::begin_episode [::rl::game_state::get_values]
        pack_record $frames
    }

    # The seed is hashed, because consecutive seeds would give correlated sequences.
    proc seed_generator {seed} {
        set seed [expr {($seed + 1) * 0x9E3779B97F4A7C15 & 0xFFFFFFFFFFFFFFFF}]
        variable random_state [expr {(($seed ^ $seed >> 29) * 0xBF58476D1CE4E5B9 >> 32) % 2147483646 + 1}]
    }

    # Returns a float between 0 and 1 from the Park-Miller generator, whose state is one integer.
    proc sample_uniform {} {
        variable random_state
        expr {[set random_state [expr {$random_state * 48271 % 2147483647}]] / 2147483647.0}
    }

    # Runs `frames` frames, pressing the matrix `keys` after the first `delay`, and returns the record.
    # A `delay` of 255 is sampled as in ALE: each frame repeats the previous keys with probability `sticky`.
    proc run_step {keys frames delay} {
        variable is_running
        variable sticky
        if {$keys eq $::rl::keyboard::current_matrix} {
            set delay 0
        } else {
            if {$delay == 255} {
                for {set delay 0} {$delay < $frames && [sample_uniform] < $sticky} {incr delay} {}
            }
            if {$delay} {::rl::frames::advance_frames $delay}
            if {$delay < $frames} {::rl::keyboard::set_keys $keys}
        }
        if {$delay < $frames} {::rl::frames::advance_frames [expr {$frames - $delay}]}
        ::rl::video::touch_vram
        set changed [::rl::game_state::update_state $frames]
        if {$is_running} {
            return [pack_record $delay [evaluate_step $changed]]
        }
        pack_record $delay
    }

    proc run_idle_step {frames} {
        run_step [binary format x11] $frames 0
    }

    # Returns the step's packed rewards, and ends the episode if an end condition holds.
    proc evaluate_step {changed} {
        variable step_count
        variable max_steps
        variable stuck_steps
        variable status
        set events [::rl::rewards::collect_events $::rl::game_state::values $changed]
        set end_reason $::rl::game_state::end_reason
        incr step_count
        if {$end_reason ne ""} {
            end_episode 1 $end_reason events
            if {$end_reason eq "goal"} {dict set events stage 1}
        } elseif {$changed && $::rl::episode::end_on_death && [dict exists $events death]} {
            end_episode 1 death events
        } elseif {$changed && $::rl::episode::end_on_stage && [dict exists $events stage]} {
            end_episode 1 stage_cleared events
        } elseif {$step_count >= $max_steps && $max_steps} {
            end_episode 2 time_limit events
        } elseif {$::rl::rewards::idle_steps >= $stuck_steps && $stuck_steps && $::rl::episode::has_position} {
            end_episode 2 stuck events
            dict set events stuck 1
        }
        if {[dict size $events] > 1} {
            return [::rl::rewards::pack_rewards $events]
        }
        return $::rl::rewards::step_only_rewards
    }

    # Adds the reward for `reason`, if it has one, to the caller's dict named `events_name`.
    proc end_episode {new_status reason events_name} {
        upvar 1 $events_name events
        variable end_rewards
        if {[dict exists $end_rewards $reason]} {dict set events $reason 1}
        variable is_running 0
        variable status $new_status
        variable reason_code [lsearch -exact [get_reasons] $reason]
    }

    # `rewards` are packed, and default to zeros.
    proc pack_record {delay {rewards ""}} {
        variable status
        variable reason_code
        if {![string length $rewards]} {set rewards $::rl::rewards::zero_rewards}
        binary format cccxia*i* $status $reason_code $delay $::rl::rewards::room_count $rewards \
            $::rl::game_state::values
    }
}
