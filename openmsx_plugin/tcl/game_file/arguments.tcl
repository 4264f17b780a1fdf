# Validates the arguments of declarations, settings and console commands.

namespace eval ::rl::arguments {
    namespace export parse_name parse_choice parse_float parse_options

    proc parse_name {text} {
        if {![regexp {^[A-Za-z][A-Za-z0-9_]{0,39}$} $text]} {
            ::rl::raise_user_error "expected a name of letters, digits and underscores, got \"$text\""
        }
        string tolower $text
    }

    # Returns the element of `choices` that equals `text`, ignoring case.
    proc parse_choice {text choices} {
        set index [lsearch -exact -nocase $choices $text]
        if {$index < 0} {
            ::rl::raise_user_error "expected one of: [join $choices {, }]; got \"$text\""
        }
        lindex $choices $index
    }

    proc parse_float {text} {
        # This uses "scan" because "expr" reads 010 as 8 in Tcl 8 and as 10 in Tcl 9.
        if {![regexp {^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$} $text]
            || abs([scan $text %f]) >= 1e9} {
            ::rl::raise_user_error "expected a number such as -0.5, got \"$text\""
        }
        scan $text %f
    }

    # Returns `defaults`, updated from `arguments`. An option whose default is "no" is a flag with no value.
    proc parse_options {arguments defaults} {
        set options $defaults
        while {[llength $arguments]} {
            set arguments [lassign $arguments option]
            set option [parse_choice $option [dict keys $defaults]]
            if {[dict get $defaults $option] eq "no"} {
                dict set options $option yes
            } elseif {[llength $arguments]} {
                set arguments [lassign $arguments value]
                dict set options $option $value
            } else {
                ::rl::raise_user_error "expected a value after $option"
            }
        }
        return $options
    }
}
