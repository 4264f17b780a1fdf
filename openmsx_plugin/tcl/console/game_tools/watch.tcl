# Evaluates a game file against the user's own play, with no agent, and shows the values and rewards.

namespace eval ::rl::watch {
    namespace export start_watching stop_watching is_active get_status_lines

    variable is_active 0
    variable frames_per_step 4
    variable initial_slot_contents
    variable last_end_reason

    proc is_active {} {return $::rl::watch::is_active}

    proc start_watching {game_selector} {
        if {[::rl::session::is_active]} {
            ::rl::raise_user_error "a session is running, and its overlay shows the same values; \"rl stop\" ends it"
        }
        set game [::rl::machine::find_game $game_selector]
        stop_watching
        ::rl::server::set_game $game
        ::rl::episode::update_settings {max_steps 0 stuck_steps 0}
        variable is_active 1
        variable last_end_reason none
        variable initial_slot_contents [::rl::machine::get_slot_contents]
        ::rl::overlay::create_overlay
        restart_episodes
        poll_machine
        return "Watching [dict get $game title]. F8 toggles the overlay, and \"rl stop\" ends it."
    }

    proc stop_watching {} {
        if {![is_active]} return
        variable is_active 0
        ::rl::cancel_callbacks *::rl::watch::*
        catch {rename ::rl::watch::resume ""}
        ::rl::watchpoints::remove_watchpoints
        ::rl::overlay::destroy_overlay
    }

    # A reset or a loaded state invalidates the game state.
    proc restart_episodes {} {
        foreach callback {resume restart_episodes} {::rl::cancel_callbacks *::rl::watch::$callback*}
        catch {rename ::rl::watch::resume ""}
        ::rl::episode::clear_episode
        ::rl::game_state::reset_state
        foreach event {boot machine_switch} {after $event ::rl::watch::restart_episodes}
        coroutine ::rl::watch::resume run_episodes
    }

    proc run_episodes {} {
        variable frames_per_step
        variable last_end_reason
        set has_start_condition [expr {[dict get [::rl::server::get_game] start condition] ne ""}]
        # An episode begins after two steps in play, in which values are confirmed.
        set started_steps 0
        while 1 {
            set was_running [::rl::episode::is_running]
            set record [::rl::episode::run_idle_step $frames_per_step]
            if {$was_running} {
                ::rl::overlay::add_record $record
                if {![::rl::episode::is_running]} {set last_end_reason [::rl::episode::get_end_reason]}
            } elseif {[::rl::game_state::get_end_reason] ne ""
                || $has_start_condition && ![::rl::game_state::is_started]} {
                set started_steps 0
            } elseif {[incr started_steps] == 2} {
                set started_steps 0
                ::rl::episode::begin_episode 0 0
                ::rl::overlay::reset_rewards
            }
        }
    }

    proc poll_machine {} {
        variable initial_slot_contents
        if {[::rl::machine::get_slot_contents] ne $initial_slot_contents} {
            stop_watching
            return [::rl::overlay::show_message "The cartridge was changed, so watching has stopped."]
        }
        ::rl::overlay::draw_lines [get_status_lines]
        after realtime 0.1 ::rl::watch::poll_machine
    }

    proc get_status_lines {} {
        variable last_end_reason
        set phase "waiting for the start"
        if {[::rl::episode::is_running]} {set phase "step [::rl::episode::get_step_count]"}
        list "[dict get [::rl::server::get_game] title]: $phase" {*}[::rl::overlay::format_game_state] \
            "last end: $last_end_reason"
    }
}
