# Draws text with openMSX's on-screen display, which appears neither in VRAM nor in raw screenshots.

namespace eval ::rl::overlay {
    namespace export create_overlay destroy_overlay toggle_overlay draw_lines show_message reset_rewards \
        add_record format_game_state

    variable is_hidden 0
    variable font_size 5
    # A description of the latest reward other than "step".
    variable last_reward
    variable episode_return

    proc create_overlay {} {
        variable font_size
        reset_rewards
        osd create rectangle rl -scaled true -z 2 -w 320 -rgba 0x000000c0
        osd create text rl.text -x 2 -y 1 -size $font_size -rgba 0xffffffff
        bind -layer rl_overlay "keyb F8" ::rl::overlay::toggle_overlay
        activate_input_layer rl_overlay
    }

    proc destroy_overlay {} {
        deactivate_input_layer rl_overlay
        osd destroy rl
    }

    proc toggle_overlay {} {
        variable is_hidden
        set is_hidden [expr {!$is_hidden}]
        return
    }

    proc draw_lines {lines} {
        variable is_hidden
        osd configure rl.text -text [expr {$is_hidden ? "" : [join $lines \n]}]
        set height [expr {$is_hidden ? 0 : [lindex [osd info rl.text -query-size] 1] + 2}]
        osd configure rl -y [expr {240 - $height}] -h $height
    }

    proc show_message {text {level info}} {
        puts "rl: $text"
        message $text $level
    }

    proc reset_rewards {} {
        variable last_reward none
        variable episode_return 0.0
    }

    # `record` is a step's packed record.
    proc add_record {record} {
        variable last_reward
        variable episode_return
        set components [::rl::rewards::get_components]
        binary scan $record x8r[llength $components] rewards
        set descriptions {}
        foreach component $components reward $rewards {
            if {$reward == 0} continue
            set episode_return [expr {$episode_return + $reward}]
            if {$component ne "step"} {lappend descriptions [format "%s %+.3g" $component $reward]}
        }
        if {[llength $descriptions]} {set last_reward [join $descriptions {, }]}
    }

    # Returns lines with six variables each, then the rewards. A raw value that differs from the validated
    # one follows it in parentheses.
    proc format_game_state {} {
        variable last_reward
        variable episode_return
        set game [::rl::server::get_game]
        set names [concat [dict keys [dict get $game variables]] [dict keys [dict get $game derived]]]
        set fields [lmap name $names signal [::rl::game_state::get_signals] {
            set value [lindex [::rl::game_state::get_values] [lsearch -exact [::rl::game_state::get_columns] $name]]
            expr {$signal in [list "" $value] ? "$name $value" : "$name $value ($signal)"}
        }]
        set lines {}
        for {set index 0} {$index < [llength $fields]} {incr index 6} {
            lappend lines [join [lrange $fields $index $index+5] "   "]
        }
        lappend lines "return [format %.2f $episode_return]   last reward: $last_reward"
    }
}
