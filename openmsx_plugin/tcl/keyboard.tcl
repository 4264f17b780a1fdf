# The MSX keyboard. A key matrix is 11 bytes, one per row, with a bit set for each pressed key.

namespace eval ::rl::keyboard {
    namespace export get_key_names encode_keys decode_keys set_keys release_all_keys get_state set_state

    # Rows 0 to 10, from bit 0 up. Punctuation keys have the names of the international layout.
    variable layout {
        0 1 2 3 4 5 6 7
        8 9 MINUS EQUALS BACKSLASH LEFTBRACKET RIGHTBRACKET SEMICOLON
        QUOTE BACKQUOTE COMMA PERIOD SLASH ACCENT A B
        C D E F G H I J
        K L M N O P Q R
        S T U V W X Y Z
        SHIFT CTRL GRAPH CAPS CODE F1 F2 F3
        F4 F5 ESC TAB STOP BS SELECT RETURN
        SPACE HOME INS DEL LEFT UP DOWN RIGHT
        KP_MULTIPLY KP_PLUS KP_DIVIDE KP0 KP1 KP2 KP3 KP4
        KP5 KP6 KP7 KP8 KP9 KP_MINUS KP_COMMA KP_PERIOD
    }
    variable current_matrix [binary format x11]

    proc get_key_names {} {return $::rl::keyboard::layout}

    # Returns the matrix in which the named keys are pressed.
    proc encode_keys {names} {
        variable layout
        set bits [lrepeat 88 0]
        foreach name $names {
            set index [lsearch -exact -nocase $layout $name]
            if {$index < 0} {
                ::rl::raise_user_error "unknown key \"$name\"; expected one of: [join [get_key_names]]"
            }
            lset bits $index 1
        }
        binary format b88 [join $bits ""]
    }

    proc decode_keys {matrix} {
        variable layout
        binary scan $matrix b88 bits
        lmap bit [split $bits ""] name $layout {if {!$bit} continue; set name}
    }

    proc set_keys {matrix} {
        variable current_matrix
        # Rows 0 to 7 rarely change, so they are first compared as one integer.
        binary scan $current_matrix wcu3 old old_rows
        binary scan $matrix wcu3 new new_rows
        set row 8
        if {$old != $new} {
            binary scan $current_matrix cu11 old_rows
            binary scan $matrix cu11 new_rows
            set row 0
        }
        foreach old $old_rows new $new_rows {
            if {$old != $new} {
                if {$old & ~$new} {keymatrixup $row [expr {$old & ~$new}]}
                if {$new & ~$old} {keymatrixdown $row [expr {$new & ~$old}]}
            }
            incr row
        }
        set current_matrix $matrix
    }

    # Releases every row, since a state that the user loaded can have other keys pressed.
    proc release_all_keys {} {
        # An empty machine has no keyboard.
        for {set row 0} {$row < 11} {incr row} {catch {keymatrixup $row 255}}
        set_state [encode_keys {}]
    }

    proc get_state {} {
        variable current_matrix
        list $current_matrix
    }

    # Records which keys a newly activated machine has pressed, without pressing any.
    proc set_state {matrix} {
        variable current_matrix $matrix
    }
}
