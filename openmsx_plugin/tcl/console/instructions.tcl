# Parses the text of "rl tell" into goals, and queues them until the agent requests them.

namespace eval ::rl::instructions {
    namespace export reset_instructions queue_instruction has_instruction pop_instruction \
        set_goal_caption get_goal_caption get_completions

    variable max_goals 32
    # The queued goals as JSON, or "".
    variable queued_goals ""
    # The planner's line in the overlay. It is empty unless the policy takes instructions.
    variable goal_caption ""

    proc reset_instructions {} {
        variable queued_goals ""
        variable goal_caption ""
    }

    proc set_goal_caption {text} {
        variable goal_caption $text
        return
    }

    proc get_goal_caption {} {return $::rl::instructions::goal_caption}

    proc has_instruction {} {expr {$::rl::instructions::queued_goals ne ""}}

    proc pop_instruction {} {
        variable queued_goals
        return $queued_goals[set queued_goals ""]
    }

    proc queue_instruction {text} {
        variable max_goals
        variable goal_caption
        if {![::rl::session::is_active] || ![::rl::requests::get_step_count]} {
            ::rl::raise_user_error "no policy is playing"
        }
        if {$goal_caption eq ""} {
            ::rl::raise_user_error "this policy takes no instructions; \"msxrl train --goals\" trains one that does"
        }
        set text [string tolower [join [regexp -all -inline {[^\s,.!]+} $text]]]
        set phrases [split [regsub -all { (and )?then } $text \n] \n]
        if {[llength $phrases] > $max_goals} {
            ::rl::raise_user_error "expected $max_goals goals at most, got [llength $phrases]"
        }
        if {![llength $phrases]} {set phrases [list ""]}
        variable queued_goals [::rl::json::encode_array [lmap phrase $phrases {parse_goal $phrase}]]
        return
    }

    # Returns the JSON array of a coordinate and a value.
    proc parse_goal {text} {
        set phrases [dict get [::rl::server::get_game] phrases]
        dict for {phrase goal} $phrases {
            lassign $goal coordinate value
            # Phrases cannot contain regular expression metacharacters.
            if {[regexp ^[string map {# {0*([0-9]{1,5})}} $phrase]$ $text -> number]} {
                if {$value eq ""} {set value $number}
                return [::rl::json::encode_array [list [::rl::json::encode_string $coordinate] $value]]
            }
        }
        set choices [string map {# N} [join [dict keys $phrases] {; }]]
        ::rl::raise_user_error "unknown phrase \"$text\"; expected one of: $choices. Join several with \"then\"."
    }

    # Returns the candidates for the last of `words`, which is being typed.
    proc get_completions {words} {
        if {![::rl::session::is_active]} return
        set typed_words [lrange $words [lindex [list -1 {*}[lsearch -all -exact $words then]] end]+1 end-1]
        lmap phrase [dict keys [dict get [::rl::server::get_game] phrases]] {
            set phrase [concat [split $phrase] then]
            set next_word [lindex $phrase [llength $typed_words]]
            set pattern [string map {# *} [join [lrange $phrase 0 [llength $typed_words]-1]]]
            if {$next_word in {"" #} || ![string match -nocase $pattern [join $typed_words]]} continue
            set next_word
        }
    }
}
