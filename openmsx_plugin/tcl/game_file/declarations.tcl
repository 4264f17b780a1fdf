# One exported procedure per game-file keyword, named after it. docs/game-files.md is the reference.

namespace eval ::rl::declarations {
    namespace export format title rom machine mapper variable table count sum derive in_game playing dying \
        steady progress speed start end goal stages action buttons reward place inventory resources phrase \
        shows picture author license homepage symbols event scroll
    namespace import ::rl::arguments::* ::rl::expressions::* ::rl::parser::get_field ::rl::parser::set_field

    # tclint-disable-next-line redefined-builtin
    proc format {version} {
        if {$version ne "1"} {
            ::rl::raise_user_error "expected format 1, got \"$version\"; a later format needs a later openmsx-rl"
        }
        set_field format 1
    }

    proc title {text} {set_field title $text}

    proc author {text} {set_field author $text}

    proc license {text} {set_field license $text}

    proc homepage {url} {set_field homepage $url}

    proc symbols {file_name} {
        set_field symbols [::rl::symbols::read_symbol_file [file dirname [get_field path]] $file_name]
        set_field symbol_file $file_name
    }

    proc rom {sha1} {
        if {![regexp {^[[:xdigit:]]{40}$} $sha1]} {
            ::rl::raise_user_error "expected a SHA-1 of 40 hexadecimal digits, got \"$sha1\""
        }
        set_field roms [list {*}[get_field roms] [string tolower $sha1]]
    }

    proc machine {name} {set_field machine $name}

    proc mapper {name} {set_field mapper [parse_choice $name [openmsx_info romtype]]}

    # tclint-disable-next-line redefined-builtin
    proc variable {name address args} {
        set options [parse_options $args {-bytes 1 -order little -signed no -bcd no -mask 0 -when 1 -confirm 0}]
        set bytes [parse_integer [dict get $options -bytes] 1 4]
        if {[dict get $options -signed] && ([dict get $options -bcd] || [dict get $options -mask] ne "0")} {
            ::rl::raise_user_error "expected -signed without -bcd or -mask"
        }
        set name [parse_new_name $name]
        set_field variables $name [dict create kind number bytes $bytes \
            address [parse_address $address $bytes] \
            order [parse_choice [dict get $options -order] {little big}] \
            signed [dict get $options -signed] bcd [dict get $options -bcd] \
            mask [parse_integer [dict get $options -mask] 0 [expr {(1 << 8 * $bytes) - 1}]]]
        # The variable is stored first, so that -when can refer to it.
        set_field variables $name [dict merge [get_field variables $name] [parse_validity $options]]
    }

    proc table {name address records stride fields} {
        set records [parse_integer $records 1 64]
        set stride [parse_integer $stride 1 256]
        if {[llength $fields] % 2 || ![llength $fields]} {
            ::rl::raise_user_error "expected fields as names and offsets, such as {present 0 kind 4}"
        }
        set_field tables [parse_name $name] [dict create records $records stride $stride \
            address [parse_address $address [expr {$records * $stride}]] \
            fields [concat {*}[lmap {field offset} $fields {
                list [parse_name $field] [parse_integer $offset 0 [expr {$stride - 1}]]
            }]]]
    }

    proc count {name table test args} {add_table_sum $name $table !! $test $args}

    proc sum {name table expression args} {add_table_sum $name $table "" $expression $args}

    proc event {name access address {test 1}} {
        set access [parse_choice $access {write execute}]
        if {$access eq "execute" && $test ne "1"} {
            ::rl::raise_user_error "expected no test after the address of an execute event"
        }
        set_field variables [parse_new_name $name] [dict create kind event access $access when 1 confirm 0 \
            address [parse_address $address 1] test [compile_expression $test value event_]]
    }

    # A fixed name is computed from raw values, so that its result is validated as a variable's is.
    proc derive {name expression args} {
        set name [parse_new_name $name]
        if {$name ni [::rl::game_state::get_builtin_variables]} {
            if {[llength $args]} {
                ::rl::raise_user_error "expected no options, since \"$name\" is derived from validated values"
            }
            return [set_field derived $name [compile_formula $expression]]
        }
        set_field variables $name [dict create kind computed code [compile_condition $expression]]
        set validity [parse_validity [parse_options $args {-when 1 -confirm 0}]]
        set_field variables $name [dict merge [get_field variables $name] $validity]
    }

    proc in_game {condition} {set_field in_game [compile_condition $condition]}

    proc playing {condition} {set_field playing [compile_condition $condition]}

    proc dying {condition} {set_field dying [compile_condition $condition]}

    proc steady {condition} {set_field steady [compile_condition $condition]}

    proc progress {expression} {set_field progress [compile_formula $expression]}

    proc speed {pixels args} {
        set_field speed [parse_integer $pixels 1 256]
        set options [parse_options $args [list -confirm [::rl::game_state::get_position_confirm_frames]]]
        set_field teleport_confirm_frames [parse_integer [dict get $options -confirm] 0 600]
    }

    proc start {condition args} {
        set options [parse_options $args {-tap SPACE -script {} -confirm 0}]
        set script [::rl::start_script::parse_script [dict get $options -script] [dict keys [get_field variables]]]
        set is_responsive [string equal -nocase $condition responsive]
        if {[llength $script] && !$is_responsive && [lsearch -exact -nocase $args -tap] < 0} {
            dict set options -tap {}
        }
        if {$is_responsive && [::rl::start_script::has_random_wait $script]} {
            ::rl::raise_user_error "expected a condition in place of \"responsive\", since the script has a random wait"
        }
        set taps [lmap key [dict get $options -tap] {::rl::keyboard::encode_keys [list $key]}]
        if {![llength $taps]} {
            set taps [list [::rl::keyboard::encode_keys {}]]
        }
        set_field start [dict create condition [expr {$is_responsive ? "" : [compile_condition $condition]}] \
            source $condition taps $taps script $script confirm [parse_integer [dict get $options -confirm] 0 600]]
    }

    proc end {reason condition args} {
        set reason [parse_name $reason]
        if {$reason in [::rl::episode::get_builtin_reasons]} {
            ::rl::raise_user_error "the reason \"$reason\" is reserved; expected another name"
        }
        set_field ends $reason [parse_validity [dict replace [parse_options $args {-confirm 0}] -when $condition]]
    }

    proc goal {condition args} {end goal $condition {*}$args}

    proc stages {first last} {
        set first [parse_integer $first 0 9999]
        set_field stages [list $first [parse_integer $last $first 9999]]
    }

    proc action {name keys} {
        ::rl::keyboard::encode_keys $keys
        set_field actions [string toupper [parse_name $name]] [string toupper $keys]
    }

    proc buttons {keys} {
        ::rl::keyboard::encode_keys $keys
        if {[llength $keys] > 4} {
            ::rl::raise_user_error "expected four buttons at most, got [llength $keys]"
        }
        set_field buttons [string toupper $keys]
    }

    proc reward {component weight} {
        set builtin_components [::rl::rewards::get_builtin_components]
        set reasons [concat [::rl::episode::get_builtin_reasons] [dict keys [get_field ends]]]
        set value_rewards [list_value_rewards]
        set component [string tolower $component]
        if {$component in $builtin_components} {
            # These take precedence over an ending or an event of the same name.
        } elseif {$component in $reasons} {
            set_field end_rewards $component 1
        } elseif {[dict exists $value_rewards $component]} {
            set_field value_rewards $component [dict get $value_rewards $component]
        } else {
            ::rl::raise_user_error "expected one of: [join $builtin_components {, }]; or an ending, an event,\
                NAME_rise or NAME_fall that an earlier line declares; got \"$component\""
        }
        set_field weights $component [parse_float $weight]
    }

    proc place {names} {set_field place [parse_value_names $names]}

    proc inventory {names} {set_field inventory [parse_value_names $names]}

    proc resources {names} {set_field resources [parse_value_names $names]}

    proc phrase {text coordinate {value ""}} {
        set text [string tolower [join [regexp -all -inline {\S+} $text]]]
        if {![regexp {^[[:alnum:] #'-]{1,60}$} $text] || "then" in [split $text]} {
            ::rl::raise_user_error \
                "expected a phrase of up to 60 letters, digits and spaces, without the word \"then\""
        }
        set coordinate [parse_choice $coordinate [concat exit room progress [get_field place] [get_field inventory]]]
        if {[regexp -all # $text] + ($value ne "") != ($coordinate ne "exit")} {
            ::rl::raise_user_error "expected either one # in the phrase or a value after it; \"exit\" takes neither"
        }
        if {$coordinate eq "exit"} {set value 0}
        set_field phrases $text [list $coordinate [expr {$value eq "" ? "" : [parse_integer $value 0 65535]}]]
    }

    proc shows {moment x y width height crc} {
        if {![string equal -nocase $moment goal]} {set moment [parse_integer $moment 0 9999]}
        set_field shows [string tolower $moment] \
            [list {*}[parse_box $x $y $width $height] [parse_integer $crc 0 0xFFFFFFFF]]
    }

    proc scroll {x_name y_name left top width height} {
        set_field scroll [parse_value_names [list $x_name $y_name]]
        set_field scroll_box [parse_box $left $top $width $height]
    }

    proc picture {args} {
        set options [parse_options $args {-sprites bright -capture memory -rooms no -version {}}]
        if {[dict get $options -version] ne ""} {
            set_field observation_version [parse_choice [dict get $options -version] {1 2}]
        }
        set_field sprites [parse_choice [dict get $options -sprites] {bright plain}]
        set_field capture [parse_choice [dict get $options -capture] {memory renderer}]
        if {[dict get $options -rooms]} {
            set_field rooms picture
            set_field variables [parse_new_name room] {kind detected_room when 1 confirm 0}
        }
    }

    # Declares a variable that sums `expression`, after the unary `operator`, over a table's records.
    proc add_table_sum {name table operator expression arguments} {
        set table [parse_choice $table [dict keys [get_field tables]]]
        set term $operator[compile_expression $expression [dict keys [get_field tables $table fields]] field_]
        set_field variables [parse_new_name $name] [dict create kind table_sum table $table term $term \
            {*}[parse_validity [parse_options $arguments {-when 1 -confirm 0}]]]
    }

    # Returns component -> {value_name kind} for every reward that a declared value can have.
    proc list_value_rewards {} {
        set rewards {}
        foreach name [get_value_names] {
            foreach kind {rise fall} {dict set rewards ${name}_$kind [list $name $kind]}
        }
        dict for {name variable} [get_field variables] {
            if {[dict get $variable kind] eq "event"} {dict set rewards $name [list $name count]}
        }
        return $rewards
    }

    # Returns a box within the 256x212 frame.
    proc parse_box {left top width height} {
        set left [parse_integer $left 0 255]
        set top [parse_integer $top 0 211]
        list $left $top [parse_integer $width 1 [expr {256 - $left}]] [parse_integer $height 1 [expr {212 - $top}]]
    }

    proc parse_address {text byte_count} {
        ::rl::symbols::parse_address $text [get_field symbols] [expr {0x10000 - $byte_count}]
    }

    proc parse_new_name {text} {
        set name [parse_name $text]
        # Columns that the plugin computes, and keys that the agent adds to `info`.
        set reserved {progress steady playing rewards reason signals rooms episode final_obs final_info}
        if {$name in $reserved || $name in [get_value_names]} {
            ::rl::raise_user_error "the name \"$name\" is reserved or already declared; expected a new one"
        }
        return $name
    }

    proc get_value_names {} {
        concat [dict keys [get_field variables]] [dict keys [get_field derived]] doors deaths
    }

    proc parse_value_names {names} {
        lmap name $names {parse_choice $name [get_value_names]}
    }

    # A condition is an expression of raw values.
    proc compile_condition {text} {
        compile_expression $text [dict keys [get_field variables]] raw_
    }

    # A formula is an expression of validated values.
    proc compile_formula {text} {
        compile_expression $text [get_value_names] value_
    }

    # Returns the rule for accepting a raw value, from the options -when and -confirm.
    proc parse_validity {options} {
        dict create when [compile_condition [dict get $options -when]] \
            confirm [parse_integer [dict get $options -confirm] 0 60]
    }
}
