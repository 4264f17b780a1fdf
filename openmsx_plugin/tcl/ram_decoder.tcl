# Generates the Tcl code that reads a game's variables from RAM into the local variables raw_<name>.

namespace eval ::rl::ram_decoder {
    namespace export generate_reader set_detected_room get_state set_state

    # Reading this many unused bytes costs about as much as another debugger call.
    variable max_gap_bytes 32
    # The room that the agent has detected, for a game file with "picture -rooms".
    variable detected_room 0

    proc set_detected_room {room} {
        variable detected_room $room
        return
    }

    proc get_state {} {
        variable detected_room
        list $detected_room
    }

    # The active machine is a new one.
    proc set_state {room} {
        set_detected_room $room
        ::rl::watchpoints::set_watchpoints
    }

    # Returns code for the body of a procedure.
    proc generate_reader {game} {
        set addresses {}
        set terms_by_table {}
        set code ""
        set computed_code ""
        dict for {name variable} [dict get $game variables] {
            switch [dict get $variable kind] {
                number {append code [generate_number_decoder $name $variable addresses]}
                table_sum {dict set terms_by_table [dict get $variable table] $name [dict get $variable term]}
                event {append code "set raw_$name \[::rl::watchpoints::pop_count $name\]\n"}
                computed {append computed_code "set raw_$name \[expr {wide([dict get $variable code])}\]\n"}
                detected_room {append code "set raw_$name \$::rl::ram_decoder::detected_room\n"}
            }
        }
        dict for {name terms} $terms_by_table {
            append code [generate_table_sums [dict get $game tables $name] $terms]
        }
        return [generate_byte_reads [lsort -integer -unique $addresses]]$code$computed_code
    }

    # The code sets byte_<address> for each address, with one debugger call per block of nearby addresses.
    proc generate_byte_reads {addresses} {
        variable max_gap_bytes
        set code ""
        set block {}
        foreach address [concat $addresses Inf] {
            if {[llength $block] && $address - [lindex $block end] > $max_gap_bytes} {
                set first [lindex $block 0]
                set size [expr {[lindex $block end] - $first + 1}]
                set layout [join [lmap member $block {format @%dcu [expr {$member - $first}]}] ""]
                append code "binary scan \[debug read_block memory $first $size\] $layout byte_[join $block { byte_}]\n"
                set block {}
            }
            lappend block $address
        }
        return $code
    }

    # Also appends the addresses that the code needs to the caller's list named `addresses_name`.
    proc generate_number_decoder {name variable addresses_name} {
        upvar 1 $addresses_name addresses
        dict with variable {}
        set terms {}
        for {set index 0} {$index < $bytes} {incr index} {
            set byte_address [expr {$address + ($order eq "little" ? $index : $bytes - 1 - $index)}]
            lappend addresses $byte_address
            set byte \$byte_$byte_address
            if {$mask} {
                set byte "($byte & [expr {$mask >> 8 * $index & 255}])"
            }
            if {$bcd} {
                set byte "(($byte >> 4) * 10 + ($byte & 15))"
            }
            lappend terms [expr {$index ? "$byte * [expr {($bcd ? 100 : 256) ** $index}]" : $byte}]
        }
        set value [join $terms " + "]
        if {$mask && !$bcd} {
            set value "($value) / [expr {$mask & -$mask}]"
        }
        if {$signed} {
            set sign_bit [expr {1 << 8 * $bytes - 1}]
            set value "(($value) ^ $sign_bit) - $sign_bit"
        }
        return "set raw_$name [expr {$value eq $byte && !$mask && !$bcd ? $byte : "\[expr {$value}\]"}]\n"
    }

    # `terms` maps each variable's name to the expression that it sums over the records of `table`.
    proc generate_table_sums {table terms} {
        dict with table {}
        set layout ""
        set targets {}
        for {set record 0} {$record < $records} {incr record} {
            dict for {field offset} $fields {
                append layout @[expr {$record * $stride + $offset}]cu
                lappend targets field${record}_$field
            }
        }
        set sums ""
        foreach term [dict values $terms] {
            set sum 0
            for {set record 0} {$record < $records} {incr record} {
                append sum " + [string map [list \$field_ \$field${record}_] $term]"
            }
            append sums " \[expr {wide($sum)}\]"
        }
        # Most tables rarely change, so the last bytes and their sums are cached in the namespace that runs
        # the code. The cache's name depends on the declarations, so an edited game file gets a new one.
        set cache table_cache_[zlib crc32 [list $table $terms]]
        return "variable $cache
            set table \[debug read_block memory $address [expr {$records * $stride}]\]
            if {!\[info exists $cache\] || \$table ne \[lindex \$$cache 0\]} {
                binary scan \$table $layout $targets
                set $cache \[list \$table $sums\]
            }
            lassign \$$cache - raw_[join [dict keys $terms] { raw_}]\n"
    }
}
