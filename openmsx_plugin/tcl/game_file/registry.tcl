# Resolves a game file among the user's and the bundled ones. No other code performs this lookup.

namespace eval ::rl::registry {
    namespace export find_game get_game_name list_game_names

    # `selector` is a game's name, a path, or installed:NAME, which is never treated as a path.
    # The ROM's `sha1` decides if `selector` is empty, or if installed:NAME matches no file.
    proc find_game {user_directory selector sha1} {
        set paths [list_game_files $user_directory]
        set is_name_only [regexp {^installed:(.*)} $selector -> selector]
        if {$selector ne "" && [set path [find_by_name $paths $selector]] ne ""} {
            return [::rl::parser::parse_game_file $path]
        }
        if {$selector ne "" && !$is_name_only} {
            if {![file isfile $selector]} {
                ::rl::raise_user_error "\"$selector\" is neither a game file nor a known game.\
                    Known: [join [list_game_names $user_directory] {, }]. See docs/add-a-game.md to add yours."
            }
            return [::rl::parser::parse_game_file $selector]
        }
        # Only files that contain the hash are parsed, so an invalid file does not affect other games.
        foreach path $paths {
            if {[string first $sha1 [string tolower [::rl::parser::read_source $path]]] < 0} continue
            set game [::rl::parser::parse_game_file $path]
            if {$sha1 in [dict get $game roms]} {return $game}
        }
        ::rl::parser::parse_game_file [find_by_name $paths generic]
    }

    proc get_game_name {path} {
        string tolower [file rootname [file tail $path]]
    }

    proc list_game_names {user_directory} {
        lsort -unique [lmap path [list_game_files $user_directory] {get_game_name $path}]
    }

    # The user's files come first.
    proc list_game_files {user_directory} {
        set bundled_directory [file join [file dirname [::rl::get_plugin_directory]] games]
        concat {*}[lmap directory [list $user_directory $bundled_directory] {
            lsort [glob -nocomplain -types f -directory $directory {*.[tT][cC][lL]}]
        }]
    }

    proc find_by_name {paths name} {
        foreach path $paths {
            if {[string equal -nocase [get_game_name $path] $name]} {return $path}
        }
    }
}
