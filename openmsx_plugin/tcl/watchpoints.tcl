# Counts a game file's events with debugger watchpoints, which see what happens between two reads of RAM.

namespace eval ::rl::watchpoints {
    namespace export set_game set_watchpoints remove_watchpoints pop_count

    # The arguments of "debug set_watchpoint" for each event.
    variable definitions {}
    variable watchpoint_ids {}
    # Event name -> occurrences since its last pop_count.
    variable counts {}

    proc set_game {game} {
        variable definitions {}
        dict for {name variable} [dict get $game variables] {
            if {[dict get $variable kind] ne "event"} continue
            set address [dict get $variable address]
            if {[dict get $variable access] eq "write"} {
                set type write_mem
                set condition [string map {$event_value $::wp_last_value} [dict get $variable test]]
            } else {
                # A breakpoint would slow every instruction. An opcode fetch is a read at the program counter.
                set type read_mem
                set condition "\[debug read {CPU regs} 20\] * 256 + \[debug read {CPU regs} 21\] == $address"
            }
            lappend definitions [list $type $address $condition [list dict incr ::rl::watchpoints::counts $name]]
        }
    }

    # Watchpoints belong to one machine and are not saved with it, so this follows every power-on and restore.
    proc set_watchpoints {} {
        variable definitions
        remove_watchpoints
        variable watchpoint_ids [lmap definition $definitions {debug set_watchpoint {*}$definition}]
    }

    proc remove_watchpoints {} {
        variable watchpoint_ids
        # Those of a replaced machine no longer exist.
        foreach id $watchpoint_ids {catch {debug remove_watchpoint $id}}
        set watchpoint_ids {}
        variable counts {}
    }

    proc pop_count {name} {
        variable counts
        if {![dict exists $counts $name]} {
            return 0
        }
        set count [dict get $counts $name]
        dict unset counts $name
        return $count
    }
}
