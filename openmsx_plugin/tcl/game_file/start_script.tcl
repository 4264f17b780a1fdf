# Parses the -script of a "start" declaration. A script has no jumps, so each command runs once.

namespace eval ::rl::start_script {
    namespace export parse_script has_random_wait
    namespace import ::rl::expressions::*

    variable max_wait_frames 3600

    # Returns a list of commands: {hold MATRIX FRAMES}, {random MINIMUM MAXIMUM} or {until MATRIX CODE SOURCE}.
    # Conditions can use `variable_names`.
    proc parse_script {script variable_names} {
        set commands {}
        foreach line [split [regsub -all -line {(^|;)\s*#.*$} $script ""] "\n;"] {
            if {[string trim $line] ne ""} {lappend commands {*}[parse_command [string trim $line] $variable_names]}
        }
        return $commands
    }

    proc has_random_wait {commands} {
        expr {[lsearch -exact -index 0 $commands random] >= 0}
    }

    proc parse_command {line variable_names} {
        variable max_wait_frames
        set no_keys [::rl::keyboard::encode_keys {}]
        lassign $line keyword first second third
        switch -glob -nocase -- [llength $line]:$keyword:$first:$second {
            2:wait:* {list [list hold $no_keys [parse_integer $first 1 $max_wait_frames]]}
            3:wait:until:* {list [list until $no_keys [compile_expression $second $variable_names raw_] $second]}
            3:wait:* {
                set minimum [parse_integer $first 0 [expr {$max_wait_frames - 1}]]
                list [list random $minimum [parse_integer $second [expr {$minimum + 1}] $max_wait_frames]]
            }
            2:tap:* {list [list hold [::rl::keyboard::encode_keys $first] 8] [list hold $no_keys 16]}
            4:tap:*:until {
                set code [compile_expression $third $variable_names raw_]
                list [list until [::rl::keyboard::encode_keys $first] $code $third]
            }
            3:hold:* {list [list hold [::rl::keyboard::encode_keys $first] [parse_integer $second 1 $max_wait_frames]]}
            default {
                ::rl::raise_user_error "unexpected \"$line\" in the script; expected one of: wait FRAMES,\
                    wait MINIMUM MAXIMUM, wait until {CONDITION}, tap KEYS, tap KEYS until {CONDITION},\
                    hold KEYS FRAMES"
            }
        }
    }
}
