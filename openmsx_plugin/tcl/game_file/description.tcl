# Encodes the `game` object of the hello message.

namespace eval ::rl::description {
    namespace export describe_game
    namespace import ::rl::json::*

    # `game` must be the server's current game.
    proc describe_game {game} {
        dict with game {}
        encode_object [list \
            name [encode_string $name] title [encode_string $title] roms [encode_strings $roms] \
            author [encode_string $author] license [encode_string $license] homepage [encode_string $homepage] \
            symbol_file [encode_string $symbol_file] max_start_frames [::rl::autostart::get_max_frames $game] \
            random_start [encode_boolean [::rl::start_script::has_random_wait [dict get $start script]]] \
            stages [encode_array $stages] columns [encode_strings [::rl::game_state::get_columns]] \
            variables [encode_strings [concat [dict keys $variables] [dict keys $derived]]] \
            signals [encode_strings [dict keys $variables]] \
            weights [encode_object [::rl::rewards::get_weights]] \
            reasons [encode_strings [::rl::episode::get_reasons]] \
            actions [encode_actions $actions] all_actions [encode_actions [expand_actions $actions $buttons]] \
            place [encode_strings $place] inventory [encode_strings $inventory] \
            resources [encode_strings $resources] phrases [encode_phrases $phrases] \
            shows [encode_object [dict map {moment region} $shows {encode_array $region}]] \
            scroll [encode_strings $scroll] scroll_box [encode_array $scroll_box] \
            observation_version $observation_version \
            rooms [encode_string $rooms] capture [encode_string $capture] sprites [encode_string $sprites]]
    }

    proc encode_actions {actions} {
        encode_array [lmap {name keys} $actions {
            set matrix [::rl::keyboard::encode_keys $keys]
            encode_object [list name [encode_string $name] keys [encode_string [binary encode hex $matrix]]]
        }]
    }

    proc encode_phrases {phrases} {
        encode_array [lmap {text goal} $phrases {
            lassign $goal coordinate value
            encode_object [list text [encode_string $text] coordinate [encode_string $coordinate] \
                value [expr {$value eq "" ? "null" : $value}]]
        }]
    }

    # Returns `actions`, then every other combination of a direction and a subset of `buttons`.
    proc expand_actions {actions buttons} {
        set combinations {{} UP RIGHT LEFT DOWN {UP RIGHT} {UP LEFT} {DOWN RIGHT} {DOWN LEFT}}
        foreach button $buttons {
            lappend combinations {*}[lmap keys $combinations {concat $keys $button}]
        }
        set matrices [lmap keys [dict values $actions] {::rl::keyboard::encode_keys $keys}]
        foreach keys $combinations {
            set matrix [::rl::keyboard::encode_keys $keys]
            if {$matrix ni $matrices} {
                lappend matrices $matrix
                lappend actions [expr {[llength $keys] ? [join $keys +] : "NOOP"}] $keys
            }
        }
        return $actions
    }
}
