# Reads the symbol files of assemblers and compilers, and resolves the addresses of a game file.

namespace eval ::rl::symbols {
    namespace export read_symbol_file parse_address
    namespace import ::rl::expressions::parse_integer

    variable max_file_bytes [expr {2 << 20}]
    variable max_line_length 300

    # Returns a dict of name -> address. Only a file in `directory` itself can be named.
    proc read_symbol_file {directory file_name} {
        variable max_file_bytes
        variable max_line_length
        if {![regexp -nocase {^[^/\\:~]+\.(sym|noi|map)$} $file_name]} {
            ::rl::raise_user_error "expected the name of a .sym, .noi or .map file in the game file's directory,\
                got \"$file_name\""
        }
        set path [file join $directory $file_name]
        if {![file isfile $path] || [file size $path] > $max_file_bytes} {
            ::rl::raise_user_error "expected a symbol file of at most $max_file_bytes bytes at $path"
        }
        set symbols {}
        foreach line [split [string trimleft [::rl::read_file $path] \xEF\xBB\xBF] \r\n] {
            if {[string length $line] <= $max_line_length && [llength [set symbol [parse_symbol $line]]]} {
                dict set symbols {*}$symbol
            }
        }
        if {![dict size $symbols]} {
            ::rl::raise_user_error "$path has no symbols; expected lines such as \"lives: equ 0C000h\""
        }
        return $symbols
    }

    # Returns the name and the value that `line` defines, or an empty list.
    proc parse_symbol {line} {
        # "name: equ 0C000h" and "name = $C000", or SDCC's "DEF _name 0xC000".
        if {[regexp -nocase {^\s*([\w.@]+):?\s+(?:%?equ|=)\s+([\w$#]+)} $line -> name value]
            || [regexp {^DEF (\S+) (\w+)} $line -> name value]} {
            if {[regexp -nocase {^(?:0x|[$#])([[:xdigit:]]{1,8})$|^([[:xdigit:]]{1,9})h$} $value -> first second]} {
                return [list $name [scan $first$second %llx]]
            }
            if {[regexp {^[0-9]{1,5}$} $value]} {return [list $name [scan $value %d]]}
        } elseif {[regexp -nocase {^\s*(?:\w+:)?([[:xdigit:]]{4,8})h?\s+([a-z_][\w.@]*)} $line -> value name]} {
            # "0000C000  _name" of SDCC's linker map, or "00:C000 name" with a bank.
            return [list $name [scan $value %llx]]
        }
    }

    # `text` is a number, or a name in `symbols` with an optional +OFFSET.
    proc parse_address {text symbols maximum} {
        if {[dict size $symbols] && [regexp {^([A-Za-z_.@][\w.@]*)(?:\+(\w+))?$} $text -> name offset]} {
            set text [expr {[find_symbol $name $symbols] + ($offset eq "" ? 0 : [parse_integer $offset 0 0xFFFF])}]
        }
        parse_integer $text 0 $maximum
    }

    # C compilers prefix each name with an underscore. An exact match takes precedence over one in another case.
    proc find_symbol {name symbols} {
        foreach candidate [list $name _$name] {
            if {[dict exists $symbols $candidate]} {return [dict get $symbols $candidate]}
        }
        set matches [concat {*}[lmap candidate [list $name _$name] {
            lsearch -all -inline -exact -nocase [dict keys $symbols] $candidate
        }]]
        if {[llength $matches] != 1} {
            ::rl::raise_user_error "expected one symbol named \"$name\" in the symbol file, found [llength $matches]"
        }
        dict get $symbols [lindex $matches 0]
    }
}
