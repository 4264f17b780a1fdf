# Parses a game file into a dict. The file runs in a safe interpreter whose only commands are the
# declarations of declarations.tcl.

namespace eval ::rl::parser {
    namespace export parse_game_file read_source get_field set_field

    variable max_file_bytes 65536
    variable timeout_seconds 2
    # Tcl's parser has no depth limit: it recurses once per open bracket until the stack overflows.
    variable max_declaration_length 2000
    variable max_entries 64
    # The game being parsed.
    variable game

    proc get_field {args} {
        variable game
        dict get $game {*}$args
    }

    proc set_field {args} {
        variable game
        dict set game {*}$args
        return
    }

    # Returns as many of the file's bytes as a game file may have.
    proc read_source {path} {
        variable max_file_bytes
        ::rl::read_file $path $max_file_bytes
    }

    proc parse_game_file {path} {
        variable max_file_bytes
        variable timeout_seconds
        if {[file size $path] > $max_file_bytes} {
            ::rl::raise_user_error "$path: a game file may have $max_file_bytes bytes at most"
        }
        set channel [open $path]
        chan configure $channel -encoding utf-8
        try {
            set text [string trimleft [read $channel $max_file_bytes] \uFEFF]
        } trap {POSIX EILSEQ} {} {
            ::rl::raise_user_error "$path: expected text in UTF-8"
        } finally {
            close $channel
        }

        set name [::rl::registry::get_game_name $path]
        variable game [dict create path [file normalize $path] name $name title $name format 0 roms {} \
            machine C-BIOS_MSX2_JP mapper {} variables {} tables {} derived {} in_game 1 playing 1 dying {} \
            steady 1 progress 0 start {} ends {} actions {} buttons {SPACE} stages {0 0} weights {} \
            place {} inventory {} resources {} phrases {} shows {} author {} license {} homepage {} \
            symbol_file {} symbols {} value_rewards {} end_rewards {} scroll {} scroll_box {0 0 256 212} \
            speed 4 teleport_confirm_frames [::rl::game_state::get_position_confirm_frames] \
            rooms memory capture memory sprites bright observation_version 2]
        set child [create_sandbox]
        try {
            interp limit $child time -seconds [expr {[clock seconds] + $timeout_seconds + 1}]
            evaluate_source $child $path $text
        } finally {
            interp delete $child
        }
        set location $path:[expr {[regexp -all \n [string trimright $text]] + 1}]
        foreach {field example} {format {format 1} start {start {state == 5}} actions {action NOOP {}}} {
            if {[dict get $game $field] in {0 {}}} {
                ::rl::raise_user_error "$location: expected a line such as: $example"
            }
        }
        if {[dict exists $game variables x] != [dict exists $game variables y]} {
            ::rl::raise_user_error "$location: expected both of the variables x and y, or neither"
        }
        # Inventory values are cell coordinates too.
        foreach name [dict get $game inventory] {
            if {$name ni [dict get $game place]} {dict lappend game place $name}
        }
        dict remove $game symbols
    }

    proc create_sandbox {} {
        set child [interp create -safe]
        set commands [$child eval {info commands}]
        # Ensemble subcommands are also reachable by qualified names, such as ::tcl::string::repeat.
        $child eval {namespace delete {*}[namespace children]}
        foreach command $commands {
            catch {$child hide $command}
        }
        $child alias unknown [namespace which run_declaration]
        return $child
    }

    # Evaluates one declaration at a time, so that an error can name its line.
    proc evaluate_source {child path text} {
        variable max_declaration_length
        set command ""
        set line_number 0
        set first_line 1
        foreach line [split $text \n] {
            incr line_number
            append command $line \n
            if {[string length $command] > $max_declaration_length} {
                ::rl::raise_user_error "$path:$first_line: expected this line, or its braces or quotes, to end\
                    within $max_declaration_length characters"
            }
            if {![info complete $command]} continue
            if {[catch {$child eval $command} message]} {
                if {[string match {can't read *: no such variable} $message]} {
                    set message "unexpected \$: names have no prefix, and hexadecimal starts with 0x"
                }
                ::rl::raise_user_error "$path:$first_line: $message"
            }
            set command ""
            set first_line [expr {$line_number + 1}]
        }
        if {$command ne ""} {
            ::rl::raise_user_error "$path:$first_line: expected a closing brace or quote"
        }
    }

    proc run_declaration {keyword args} {
        variable game
        variable max_entries
        set keywords [lsort [namespace eval ::rl::declarations {namespace export}]]
        set keyword [string tolower $keyword]
        if {$keyword ni $keywords} {
            ::rl::raise_user_error \
                "\"$keyword\" is not allowed in a game file; expected one of: [join $keywords {, }]"
        }
        if {$keyword ne "format" && ![dict get $game format]} {
            ::rl::raise_user_error "expected \"format 1\" before anything else"
        }
        if {"#" in $args} {
            ::rl::raise_user_error "expected \";#\" before a comment that follows a declaration"
        }
        try {
            ::rl::declarations::$keyword {*}$args
        } trap {TCL WRONGARGS} {} {
            set parameters [info args ::rl::declarations::$keyword]
            ::rl::raise_user_error "expected: $keyword [string map {args ?options?} $parameters]"
        }
        foreach field {variables tables derived ends actions value_rewards} {
            if {[dict size [dict get $game $field]] > $max_entries} {
                ::rl::raise_user_error "a game file may have $max_entries $field at most"
            }
        }
    }
}
