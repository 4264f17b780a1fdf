# Inspects the user's machine: its cartridge, and what the user changes during a session.

namespace eval ::rl::machine {
    namespace export get_games_directory get_slot_contents get_inserted_rom find_game is_game_in_progress \
        start_monitor stop_monitor detect_change

    variable initial_slot_contents
    # The last of the plugin's machines that has run past its boot.
    variable booted_machine ""

    proc get_games_directory {} {
        file join $::env(OPENMSX_USER_DATA) rl games
    }

    proc get_slot_contents {} {
        lmap slot {carta cartb} {expr {[catch {$slot} content] ? "" : [lindex $content 1]}}
    }

    # Returns the path, sha1 and mapper of the first ROM that is not one of openMSX's extensions.
    proc get_inserted_rom {} {
        foreach name [get_slot_contents] {
            if {$name eq "" || $name in [openmsx_info extensions]} continue
            set device [machine_info device [lindex [dict get [machine_info extension $name] devices] 0]]
            if {[dict get $device type] eq "ROM"} {
                return [dict create path [dict get $device filename] sha1 [dict get $device originalSHA1] \
                    mapper [dict get $device mappertype]]
            }
        }
        ::rl::raise_user_error "there is no cartridge in this machine. Insert one with: carta FILE; reset"
    }

    proc find_game {selector} {
        ::rl::registry::find_game [get_games_directory] $selector [dict get [get_inserted_rom] sha1]
    }

    # Returns whether a restart could discard a game. With "start responsive" that cannot be ruled out.
    proc is_game_in_progress {game} {
        set condition [dict get $game start condition]
        if {$condition eq ""} {return 1}
        if {[dict get $game in_game] ne "1"} {append condition " || [dict get $game in_game]"}
        foreach end [dict values [dict get $game ends]] {set condition "($condition) && ![dict get $end when]"}
        # tclint-disable-next-line command-args
        apply [list {} "[::rl::ram_decoder::generate_reader $game]\nexpr {$condition}" [namespace current]]
    }

    proc start_monitor {} {
        variable initial_slot_contents [get_slot_contents]
        trace add execution store_machine {enter leave} ::rl::machine::exclude_keys_from_savestate
        after boot ::rl::machine::handle_boot
    }

    proc stop_monitor {} {
        ::rl::cancel_callbacks *::rl::machine::*
        trace remove execution store_machine {enter leave} ::rl::machine::exclude_keys_from_savestate
    }

    # Returns a description of a change that ends the session, or "".
    proc detect_change {} {
        variable initial_slot_contents
        if {[activate_machine] ne [::rl::savestate::get_current_machine]} {
            return "another state or machine was loaded"
        }
        if {[machine_info VDP_frame_count] > 5} {variable booted_machine [activate_machine]}
        # Machines that the plugin creates have the cartridge in the first slot, and nothing else.
        if {[get_slot_contents] ni [list $initial_slot_contents [list [::rl::savestate::get_cartridge_path] {}]]} {
            return "the cartridge was changed"
        }
    }

    # Machines that the plugin creates also raise a boot event, but only before they have run.
    proc handle_boot {} {
        variable booted_machine
        if {[activate_machine] eq $booted_machine} {return [::rl::session::stop_session "the machine was reset"]}
        after boot ::rl::machine::handle_boot
    }

    # A savestate includes keys pressed by a script, which would stay pressed whenever the user loaded it.
    # The plugin's own saves run in its coroutine, and keep them.
    proc exclude_keys_from_savestate {args} {
        if {[info coroutine] ne ""} return
        set command [expr {[lindex $args end] eq "enter" ? "keymatrixup" : "keymatrixdown"}]
        binary scan [lindex [::rl::keyboard::get_state] 0] cu* masks
        set row -1
        foreach mask $masks {$command [incr row] $mask}
    }
}
