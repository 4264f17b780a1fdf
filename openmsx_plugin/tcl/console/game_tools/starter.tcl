# Creates a game file for the inserted cartridge from a template.

namespace eval ::rl::starter {
    namespace export write_game_file

    variable template {# docs/add-a-game.md is the guide to this file, and docs/game-files.md the reference.

format 1
title "@title@"
rom @sha1@
machine @machine@

# Find addresses with "rl search", and check them with "rl watch". These names are rewarded:
# stage, room, x and y, health, lives, keys, boss_health, score, pickups.
# variable state 0xC000
# variable lives 0xC001
# variable score 0xC002 -bytes 2 -bcd
# reward score 1
@trainers@
# A condition is more reliable than "responsive": start {state == 1}
start responsive -tap {SPACE}
# end game_over {lives == 0}

action NOOP {}
action LEFT {LEFT}
action RIGHT {RIGHT}
action UP {UP}
action DOWN {DOWN}
action FIRE {SPACE}
}

    proc write_game_file {name} {
        variable template
        set rom [::rl::machine::get_inserted_rom]
        set title [get_title $rom]
        if {$name eq ""} {set name [make_identifier $title game]}
        set path [file join [::rl::machine::get_games_directory] [::rl::arguments::parse_name $name].tcl]
        set text [string map [list @title@ $title @sha1@ [dict get $rom sha1] \
            @machine@ [list [machine_info config_name]] @trainers@ [format_trainer_variables $title]] $template]
        if {[file exists $path]} {
            ::rl::raise_user_error "$path exists already. Edit it, or choose another name: rl starter NAME"
        }
        file mkdir [file dirname $path]
        set channel [open $path {WRONLY CREAT EXCL}]
        chan configure $channel -encoding utf-8
        puts -nonewline $channel $text
        close $channel
        return "Wrote $path"
    }

    # Returns the title in openMSX's software database, or else the file's name.
    proc get_title {rom} {
        if {[catch {dict get [openmsx_info software [dict get $rom sha1]] title} title]} {
            set title [string toupper [file rootname [file tail [dict get $rom path]]] 0 0]
        }
        sanitize_text $title
    }

    # Removes the characters that are special to Tcl in quotes or in a comment.
    proc sanitize_text {text} {
        string trim [regsub -all {[][{}"$\\[:cntrl:][:space:]]+} $text " "]
    }

    # `prefix` is used if `text` does not start with a letter.
    proc make_identifier {text prefix} {
        set name [string trim [regsub -all {[^a-z0-9]+} [string tolower $text] _] _]
        if {![regexp {^[a-z]} $name]} {set name ${prefix}_$name}
        string trimright [string range $name 0 39] _
    }

    # Returns a commented-out declaration for each address that the game's cheats write. No cheat is run.
    proc format_trainer_variables {title} {
        set text ""
        dict for {game trainer} [find_trainers $title] {
            append text "\n# From openMSX's trainer \"[sanitize_text $game]\":\n"
            set addresses {}
            foreach {cheat script} [dict get $trainer items] {
                foreach {- address value} [regexp -all -inline -nocase {poke +(0x[0-9a-f]{1,4}) +(\w+)} $script] {
                    set address [format 0x%04X $address]
                    if {$address in $addresses} continue
                    lappend addresses $address
                    set name [make_identifier $cheat byte]
                    append text "# variable $name $address ;# \"[sanitize_text $cheat]\" writes $value\n"
                }
            }
        }
        return $text
    }

    # The software database and the trainer list name a game by its Japanese title, its English title, or
    # both with a dash between.
    proc find_trainers {title} {
        set title_aliases [get_aliases $title]
        openmsx::lazy_handler trainer
        dict filter [trainer::load_trainers] script {game -} {
            llength [lmap alias [get_aliases $game] {if {$alias ni $title_aliases} continue}]
        }
    }

    proc get_aliases {title} {
        lmap part [split [string map {{ - } \n} [string tolower $title]] \n] {
            set alias [regsub -all {\(.*?\)|[^a-z0-9]} $part ""]
            if {$alias eq ""} continue
            set alias
        }
    }
}
