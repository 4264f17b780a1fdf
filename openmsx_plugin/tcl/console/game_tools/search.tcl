# Searches RAM for the address at which a game stores a value.

namespace eval ::rl::search {
    namespace export get_test_names run_test
    namespace import ::rl::expressions::parse_integer

    # Test -> its command.
    variable tests {
        start start_search equals filter_by_value
        fell {filter_candidates ::tcl::mathop::>} rose {filter_candidates ::tcl::mathop::<}
        changed {filter_candidates ::tcl::mathop::!=} unchanged {filter_candidates ::tcl::mathop::==}
        show format_candidates
    }
    variable max_listed 24
    # Address -> its byte at the last test. Unset until a search starts.
    variable candidates

    proc get_test_names {} {dict keys $::rl::search::tests}

    proc run_test {name args} {
        variable tests
        {*}[dict get $tests [::rl::arguments::parse_choice $name [get_test_names]]] {*}$args
    }

    proc start_search {{first 0xC000} {last 0xFFFF}} {
        set first [parse_integer $first 0 0xFFFF]
        set last [parse_integer $last $first 0xFFFF]
        variable candidates {}
        set bytes [read_memory]
        for {set address $first} {$address <= $last} {incr address} {
            dict set candidates $address [lindex $bytes $address]
        }
        format_candidates
    }

    proc filter_by_value {value} {
        variable candidates
        set value [parse_integer $value 0 255]
        if {![info exists candidates]} start_search
        set bcd [expr {$value < 100 ? $value / 10 * 16 + $value % 10 : $value}]
        filter_candidates [list apply {{expected old new} {expr {$new in $expected}}} [list $value $bcd]]
    }

    # `predicate` is a command prefix that takes the old byte and the new one.
    proc filter_candidates {predicate} {
        variable candidates
        require_search
        set bytes [read_memory]
        set candidates [dict map {address old} $candidates {
            if {![{*}$predicate $old [lindex $bytes $address]]} continue
            lindex $bytes $address
        }]
        format_candidates
    }

    proc format_candidates {} {
        variable candidates
        variable max_listed
        require_search
        set count [dict size $candidates]
        if {!$count} {return "No address matches. \"rl search start\" begins a new search."}
        if {$count > $max_listed} {return "$count addresses match."}
        set bytes [read_memory]
        join [lmap address [dict keys $candidates] {
            format {0x%04X = %d (0x%02X)} $address [lindex $bytes $address] [lindex $bytes $address]
        }] \n
    }

    proc require_search {} {
        variable candidates
        if {![info exists candidates]} {
            ::rl::raise_user_error "no search has been started; begin with \"rl search start\""
        }
    }

    proc read_memory {} {
        binary scan [debug read_block memory 0 0x10000] cu* bytes
        return $bytes
    }
}
