# Debounces the raw values read from RAM (the signals) into the validated values of the game state.
# A game's rules are compiled into one procedure, update_state, because it runs at every step.

namespace eval ::rl::game_state {
    namespace export compile_game reset_state update_state get_builtin_variables get_position_confirm_frames \
        get_columns get_values get_signals get_frame_count is_started get_end_reason get_state set_state \
        find_columns_by_checksum migrate_values

    # Variables with a fixed meaning, which are the first columns. One that a game lacks is 0.
    variable builtin_variables {stage room x y health lives keys boss_health score pickups}
    # How long a discontinuous position must last. A shorter one was read in the middle of an update.
    variable position_confirm_frames 2

    variable variable_names
    variable derived_names
    variable columns
    variable values
    variable signals {}
    # Frames since power-on, at this update and at the previous one.
    variable frame_count 0
    variable previous_frame_count 0
    # Raw values awaiting confirmation: name -> {value first_frame last_frame}. Saved states hold its keys.
    variable pending_values {}
    # True from a death, or from power-on, until the player is next in play.
    variable is_dead 1
    # Whether the game file's start condition holds.
    variable is_started 0
    # The game file's end reason whose condition holds, or "".
    variable end_reason ""
    # Whether the "playing" condition holds, even if the position is not confirmed yet.
    variable is_in_play 0
    # The game file's own reward components that fired in this update: component -> count.
    variable reward_counts {}

    proc get_builtin_variables {} {return $::rl::game_state::builtin_variables}

    proc get_position_confirm_frames {} {return $::rl::game_state::position_confirm_frames}

    proc get_columns {} {return $::rl::game_state::columns}

    proc get_values {} {return $::rl::game_state::values}

    proc get_signals {} {return $::rl::game_state::signals}

    proc get_frame_count {} {return $::rl::game_state::frame_count}

    proc is_started {} {return $::rl::game_state::is_started}

    proc get_end_reason {} {return $::rl::game_state::end_reason}

    proc get_state {} {
        lmap name {values signals frame_count pending_values is_dead} {set ::rl::game_state::$name}
    }

    proc set_state {args} {
        foreach name {values signals frame_count pending_values is_dead} value $args {variable $name $value}
    }

    # Discards the history, and reads the active machine.
    proc reset_state {} {
        variable columns
        set_state [lrepeat [llength $columns] 0] {} 0 {} 1
        ::rl::watchpoints::set_watchpoints
        update_state 0
    }

    proc build_columns {declared_names} {
        variable builtin_variables
        set columns [list {*}$builtin_variables doors deaths progress steady playing]
        foreach name $declared_names {
            if {$name ni $columns} {lappend columns $name}
        }
        return $columns
    }

    # Returns the columns that this game file had before variables or derived values were appended to it,
    # identified by their CRC-32, or an empty list if no such columns match.
    proc find_columns_by_checksum {checksum} {
        variable variable_names
        variable derived_names
        for {set variable_count [llength $variable_names]} {$variable_count >= 0} {incr variable_count -1} {
            for {set derived_count [llength $derived_names]} {$derived_count >= 0} {incr derived_count -1} {
                set columns [build_columns [concat \
                    [lrange $variable_names 0 $variable_count-1] [lrange $derived_names 0 $derived_count-1]]]
                if {[zlib crc32 $columns] eq $checksum} {return $columns}
            }
        }
    }

    # Reorders restored values from `old_columns` to the current columns, and reads the new ones from RAM.
    proc migrate_values {old_columns} {
        variable columns
        variable values
        set values [lmap name $columns {
            set index [lsearch -exact $old_columns $name]
            expr {$index < 0 ? 0 : [lindex $values $index]}
        }]
        update_state 0
    }

    proc compile_game {game} {
        variable builtin_variables
        variable update_template
        variable variable_names [dict keys [dict get $game variables]]
        variable derived_names [dict keys [dict get $game derived]]
        variable columns [build_columns [concat $variable_names $derived_names]]
        variable reward_counts {}
        ::rl::watchpoints::set_game $game
        set accept_code ""
        dict for {name variable} [dict get $game variables] {
            if {$name ni {room x y}} {
                set is_valid [generate_validity_test $name \$raw_$name $variable]
                append accept_code "if {\$raw_$name != \$value_$name && $is_valid} {
                    set value_$name \$raw_$name
                    [expr {$name in $builtin_variables ? {set changed 1} : {}}]
                }\n"
            }
        }
        set end_code ""
        dict for {reason end} [dict get $game ends] {
            # Outside a game RAM holds arbitrary values, which must not count as the goal.
            set precondition [expr {$reason eq "goal" ? [dict get $game in_game] : 1}]
            set is_valid [generate_validity_test end:$reason 1 $end]
            append end_code "if {\$end_reason eq {} && $precondition && $is_valid} {set end_reason $reason}\n"
        }
        set derive_code ""
        dict for {name formula} [dict get $game derived] {
            append derive_code "set value_$name \[expr {wide($formula)}\]\n"
        }
        set defaults [lmap name {room x y} {expr {$name in $variable_names ? "" : "set raw_$name 0"}}]
        # While a new stage awaits confirmation, its room must not be attributed to the old stage.
        set stage_is_pending 0
        if {"stage" in $variable_names} {
            set stage_is_pending "(\$raw_stage != \$value_stage && [dict get $game variables stage when])"
        }
        set start [dict get $game start condition]
        set dying [dict get $game dying]
        # tclint-disable-next-line command-args
        proc update_state {frames} [string map [list \
            @read_ram@ [::rl::ram_decoder::generate_reader $game][join $defaults \n] \
            @signals@ [join [lmap name $variable_names {format {$raw_%s} $name}]] \
            @names@ value_[join $columns { value_}] @values@ \$value_[join $columns { $value_}] \
            {*}[generate_value_rewards [dict get $game value_rewards]] \
            @accept@ $accept_code @ends@ $end_code @derive@ $derive_code @stage_is_pending@ $stage_is_pending \
            @has_detected_room_only@ [expr {[dict get $game rooms] eq "picture" && "x" ni $variable_names}] \
            @start@ [expr {$start eq "" ? 0 : $start}] \
            @dying@ [expr {$dying eq "" ? 0 : $dying}] @deaths_follow_lives@ [expr {$dying eq ""}] \
            {*}[concat {*}[lmap field {in_game playing steady progress speed teleport_confirm_frames} {
                list @$field@ [dict get $game $field]
            }]]] $update_template]
    }

    # Returns the template's substitutions that set reward_counts. Both are empty if `value_rewards` is.
    proc generate_value_rewards {value_rewards} {
        set before_code [expr {[dict size $value_rewards] ? "variable reward_counts {}\n" : ""}]
        set after_code ""
        dict for {component reward} $value_rewards {
            lassign $reward name kind
            append before_code "set previous_value_$name \$value_$name\n"
            set count [string map [list NAME $name] [dict get {
                rise {$value_NAME - $previous_value_NAME} fall {$previous_value_NAME - $value_NAME} count {$raw_NAME}
            } $kind]]
            append after_code "if {$count > 0} {dict set reward_counts $component \[expr {$count}\]; set changed 1}\n"
        }
        list @save_rewarded_values@ $before_code @compare_rewarded_values@ $after_code
    }

    proc generate_validity_test {name value validity} {
        dict with validity {}
        expr {$confirm ? "$when && \[confirm_value $name $value $confirm\]" : $when}
    }

    # Returns whether every update of the last `frames` frames has read `value`.
    proc confirm_value {name value frames} {
        variable pending_values
        variable frame_count
        variable previous_frame_count
        set start_frame $frame_count
        if {[dict exists $pending_values $name]} {
            lassign [dict get $pending_values $name] pending_value first_frame last_frame
            if {$pending_value eq $value && $last_frame == $previous_frame_count} {set start_frame $first_frame}
        }
        dict set pending_values $name [list $value $start_frame $frame_count]
        expr {$frame_count - $start_frame >= $frames}
    }

    # Returns whether the player has stayed near this new position for long enough to accept it.
    proc confirm_position {room x y max_distance was_playing teleport_confirm_frames} {
        variable pending_values
        variable position_confirm_frames
        variable values
        variable frame_count
        variable previous_frame_count
        # A teleport is a jump within the room with no break in play. Doubling max_distance allows for one
        # invalid position. The key leap:at holds the last frame at which a teleport was pending.
        lassign $values - last_room last_x last_y
        set frames $position_confirm_frames
        if {$room == $last_room && (abs($last_x - $x) > 2 * $max_distance || abs($last_y - $y) > 2 * $max_distance)
            && ($was_playing
            || [dict exists $pending_values leap:at] && [dict get $pending_values leap:at] == $previous_frame_count)} {
            dict set pending_values leap:at $frame_count
            set frames $teleport_confirm_frames
        }
        set position [list $room $x $y]
        if {[dict exists $pending_values room]} {
            lassign [lindex [dict get $pending_values room] 0] pending_room pending_x pending_y
            if {$pending_room == $room && abs($pending_x - $x) <= $max_distance
                && abs($pending_y - $y) <= $max_distance} {
                dict set pending_values room [lreplace [dict get $pending_values room] 0 0 $position]
            }
        }
        confirm_value room $position $frames
    }

    # The body of update_state, which is called after `frames` frames have passed. It returns whether a
    # value that rewards depend on has changed, other than x and y.
    variable update_template {
        variable values
        variable is_dead
        variable frame_count
        variable previous_frame_count $frame_count
        incr frame_count $frames
        @read_ram@
        variable signals [list @signals@]
        variable is_started [expr {@start@}]
        variable end_reason ""
        @ends@
        lassign $values @names@
        @save_rewarded_values@
        set changed 0
        set was_playing $value_playing
        set value_playing 0
        variable is_in_play 0
        if {@in_game@} {
            set old_stage $value_stage
            set old_keys $value_keys
            set old_lives $value_lives
            @accept@
            set is_dying [expr {@dying@}]
            if {!$is_dead && ($is_dying || @deaths_follow_lives@ && $value_lives < $old_lives)} {
                incr value_deaths
                set is_dead 1
                set value_doors 0
                set changed 1
            }
            if {$value_stage != $old_stage} {
                set value_room $raw_room
                set value_doors 0
                set was_playing 0
            } elseif {$value_keys < $old_keys && !$is_dead} {
                incr value_doors
            }
            if {!$is_dying && @playing@} {
                set is_in_play 1
                set max_distance [expr {@speed@ * $frames + 8}]
                if {($was_playing && $raw_room == $value_room
                    && abs($raw_x - $value_x) <= $max_distance && abs($raw_y - $value_y) <= $max_distance
                    || @has_detected_room_only@
                    || [confirm_position $raw_room $raw_x $raw_y $max_distance $was_playing @teleport_confirm_frames@])
                    && !@stage_is_pending@} {
                    set changed [expr {$changed || !$was_playing || $raw_room != $value_room}]
                    set value_room $raw_room
                    set value_x $raw_x
                    set value_y $raw_y
                    set value_playing 1
                    set is_dead 0
                }
            }
            @derive@
            set value_progress [expr {wide(@progress@)}]
            @compare_rewarded_values@
        }
        set value_steady [expr {$value_playing && @steady@}]
        set values [list @values@]
        return $changed
    }
}
