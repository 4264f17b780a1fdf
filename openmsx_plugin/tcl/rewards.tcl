# Computes the rewards for what happened between two game states.
# The history of rewarded events persists across rooms and deaths, so none can be repeated for reward.

namespace eval ::rl::rewards {
    namespace export set_game get_builtin_components get_components get_weights update_weights pack_rewards \
        begin_episode collect_events reset_idle_steps get_state set_state

    variable default_weights {
        step -0.001 death -1.0 damage -0.02 new_room 1.0 new_position 0.05 pickup 0.1 key 5.0 door 3.0
        stage 5.0 boss_damage 0.05 stuck -1.0 back_and_forth -0.2 score 0.0
    }
    variable weights $default_weights
    # The packed rewards of a step with no other event, and of a step outside an episode.
    variable step_only_rewards
    variable zero_rewards
    # Grid cells are 2^4 pixels square.
    variable grid_shift 4
    # The column of the game's boss_form value, or -1.
    variable boss_form_index -1

    # Event key -> 1, or the highest value so far. Saved states hold its keys.
    variable history {}
    variable previous_values {}
    variable grid_cell 0
    variable room_count 0
    # Steps since the last novelty event.
    variable idle_steps 0
    # The previous room, the current room, and whether this visit has had a novelty event.
    variable room_visit {}
    variable saved_variables {history previous_values grid_cell room_count idle_steps room_visit}

    proc set_game {game} {
        variable default_weights
        variable boss_form_index [lsearch -exact [::rl::game_state::get_columns] boss_form]
        variable weights $default_weights
        update_weights [dict get $game weights]
    }

    proc get_builtin_components {} {dict keys $::rl::rewards::default_weights}

    proc get_components {} {dict keys [get_weights]}

    proc get_weights {} {return $::rl::rewards::weights}

    proc update_weights {overrides} {
        variable weights [dict merge [get_weights] $overrides]
        variable step_only_rewards [pack_rewards {step 1}]
        variable zero_rewards [pack_rewards {}]
    }

    proc get_state {} {
        variable saved_variables
        lmap name $saved_variables {set ::rl::rewards::$name}
    }

    proc set_state {args} {
        variable saved_variables
        foreach name $saved_variables value $args {variable $name $value}
    }

    proc reset_idle_steps {} {
        variable idle_steps 0
    }

    # Returns one float32 per component. `events` maps components to counts.
    proc pack_rewards {events} {
        variable weights
        binary format r* [lmap {component weight} $weights {
            expr {[dict exists $events $component] ? $weight * [dict get $events $component] : 0.0}
        }]
    }

    # Enters the initial game state in the history, so that it is not rewarded.
    proc begin_episode {values} {
        set_state {} $values 0 0 0 {}
        lassign $values stage - - - - - keys - - - doors
        update_maximum stage $stage
        update_maximum [list key $stage] [expr {$keys + $doors}]
        update_maximum [list door $stage] $doors
        detect_events $values
        return
    }

    # Counts one step, and returns its events as component -> count. `changed` is update_state's result.
    proc collect_events {values changed} {
        variable grid_shift
        variable grid_cell
        variable idle_steps
        incr idle_steps
        if {$changed
            || ([lindex $values 2] >> $grid_shift) + ([lindex $values 3] >> $grid_shift << 20) != $grid_cell} {
            return [detect_events $values]
        }
        return {step 1}
    }

    proc detect_events {values} {
        variable previous_values
        variable grid_shift
        variable idle_steps
        variable room_visit
        variable weights
        lassign $values stage room x y health - keys boss_health score pickups doors deaths - - playing
        lassign $previous_values old_stage - - - old_health - - old_boss_health old_score old_pickups - old_deaths
        set previous_values $values
        variable grid_cell [expr {($x >> $grid_shift) + ($y >> $grid_shift << 20)}]

        set events {step 1}
        if {$deaths > $old_deaths} {
            dict set events death 1
            # A respawn in an earlier room does not count as back_and_forth.
            set room_visit {}
        }
        if {$health < $old_health} {dict set events damage [expr {$old_health - $health}]}
        if {$score > $old_score} {
            dict set events score [expr {$score - $old_score}]
            if {[dict get $weights score] > 0} {set idle_steps 0}
        }
        dict for {component count} $::rl::game_state::reward_counts {
            dict set events $component $count
            if {[dict get $weights $component] > 0} {set idle_steps 0}
        }
        # Games refill and clear their counters between lives and stages.
        set is_continuous [expr {$::rl::game_state::is_in_play && $stage == $old_stage && $deaths == $old_deaths}]
        if {$is_continuous && $pickups > $old_pickups
            && [add_to_history [list pickup $stage $room [expr {$x >> 6}] [expr {$y >> 6}]]]} {
            dict set events pickup 1
        }
        set novelty_events {}
        if {$stage != $old_stage} {dict set novelty_events stage [expr {[update_maximum stage $stage] > 0}]}
        if {$keys} {dict set novelty_events key [update_maximum [list key $stage] [expr {$keys + $doors}]]}
        if {$doors} {dict set novelty_events door [update_maximum [list door $stage] $doors]}
        if {$is_continuous && $boss_health < $old_boss_health} {
            set history_key [get_boss_key $stage $values]
            update_maximum $history_key [expr {-$old_boss_health}] -Inf
            dict set novelty_events boss_damage [update_maximum $history_key [expr {-$boss_health}]]
        }
        if {$playing} {
            if {[lindex $room_visit 1] ne [list $stage $room]} {enter_room [list $stage $room] events}
            if {[add_to_history [list $stage $room $keys $doors $grid_cell]]} {
                dict set novelty_events new_position 1
            }
        }
        dict for {component count} $novelty_events {
            if {$count} {
                dict set events $component $count
                set idle_steps 0
                if {[llength $room_visit]} {lset room_visit 2 1}
            }
        }
        return $events
    }

    # Form 0 has the same key as a boss in a game file with no boss_form.
    proc get_boss_key {stage values} {
        variable boss_form_index
        set form [lindex $values $boss_form_index]
        expr {$form in {"" 0} ? [list boss $stage] : [list boss $stage $form]}
    }

    proc enter_room {room events_name} {
        upvar 1 $events_name events
        variable room_visit
        variable room_count
        lassign $room_visit previous_room current_room had_novelty
        if {[add_to_history [list room $room]]} {
            incr room_count
            dict set events new_room 1
        } elseif {$room eq $previous_room && !$had_novelty} {
            dict set events back_and_forth 1
        }
        set room_visit [list $current_room $room 0]
    }

    # Returns whether `key` is new in this episode.
    proc add_to_history {key} {
        variable history
        if {[dict exists $history $key]} {
            return 0
        }
        dict set history $key 1
        return 1
    }

    # Raises the episode's maximum for `key` to `value`, and returns the increase.
    proc update_maximum {key value {initial_maximum 0}} {
        variable history
        set maximum [expr {[dict exists $history $key] ? [dict get $history $key] : $initial_maximum}]
        if {$value <= $maximum} {
            return 0
        }
        dict set history $key $value
        expr {$value - $maximum}
    }
}
