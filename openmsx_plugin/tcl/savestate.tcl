# Creates, saves and restores machines, together with the plugin's own state.

namespace eval ::rl::savestate {
    namespace export set_directory get_directory set_sram_directory set_machine_config get_cartridge_path \
        get_current_machine adopt_active_machine power_on delete_pending_machine save_slot load_slot \
        recompress_slot read_machine_xml clone_state restore_state restore_unchecked

    variable format_version 1
    # The plugin state is a flat list: this many values from each namespace's get_state, in this order.
    variable state_layout {keyboard 1 ram_decoder 1 capture 1 game_state 5 rewards 6 episode 5}
    # Holds one machine file per named slot.
    variable directory
    # openMSX's "persistent" directory, if it is temporary.
    variable sram_directory ""
    variable machine_name
    # The arguments of "carta".
    variable cartridge
    # The game's name, the ROM's SHA-1 and the machine's name, which a restored state must match.
    variable identity
    # The machine that the plugin last activated.
    variable current_machine ""
    # A replaced machine that cannot be deleted until its callback has returned.
    variable pending_machine ""
    variable switch_count 0

    proc set_directory {path} {variable directory $path}

    proc get_directory {} {return $::rl::savestate::directory}

    proc set_sram_directory {path} {variable sram_directory $path}

    proc set_machine_config {game_name new_machine_name cartridge_arguments sha1} {
        variable machine_name $new_machine_name
        variable cartridge $cartridge_arguments
        variable identity "$game_name $sha1 $machine_name"
    }

    proc get_cartridge_path {} {lindex $::rl::savestate::cartridge 0}

    proc get_current_machine {} {return $::rl::savestate::current_machine}

    # Resets the plugin state to describe the active machine, with no episode.
    proc adopt_active_machine {} {
        variable current_machine [activate_machine]
        ::rl::keyboard::set_state [::rl::keyboard::encode_keys {}]
        ::rl::ram_decoder::set_state 0
        ::rl::capture::set_state ""
        ::rl::episode::clear_episode
        ::rl::game_state::reset_state
    }

    proc power_on {} {
        variable cartridge
        variable machine_name
        set machine [create_machine]
        ${machine}::load_machine $machine_name
        ${machine}::carta {*}$cartridge
        switch_machine $machine
        adopt_active_machine
    }

    # Deleting a machine inside its own "after time" callback is a use-after-free, so that is deferred.
    proc switch_machine {machine} {
        variable pending_machine
        set old_machine [activate_machine]
        ::rl::splits::remove_probes
        activate_machine $machine
        ::rl::splits::set_probes
        variable current_machine $machine
        incr ::rl::savestate::switch_count
        ::rl::capture::reset_frame_count
        if {$pending_machine eq ""} {
            set pending_machine $old_machine
        } else {
            remove_machine $old_machine
        }
    }

    # Deleting a machine writes its SRAM files. They are removed first, for the reason at clear_slot.
    proc remove_machine {machine} {
        variable sram_directory
        if {$sram_directory ne ""} {
            # "glob" would read the directories again for each alternative in braces.
            set paths [glob -nocomplain -directory $sram_directory */*/*]
            file delete {*}[lsearch -all -inline -regexp $paths {\.(cmos|sram|SRAM)$}]
        }
        delete_machine $machine
    }

    proc delete_pending_machine {} {
        variable pending_machine
        if {$pending_machine ne ""} {remove_machine $pending_machine}
        set pending_machine ""
    }

    # Saves the machine in `slot`, and returns the plugin state.
    proc save_slot {slot} {
        variable state_layout
        ::rl::capture::capture_screenshot
        store_machine [activate_machine] [clear_slot $slot]
        set plugin_state {}
        foreach owner [dict keys $state_layout] {lappend plugin_state {*}[::rl::${owner}::get_state]}
        return $plugin_state
    }

    proc load_slot {slot plugin_state} {
        variable state_layout
        switch_machine [restore_machine [get_slot_path $slot]]
        set index 0
        foreach {owner count} $state_layout {
            ::rl::${owner}::set_state {*}[lrange $plugin_state $index [incr index $count]-1]
        }
    }

    # Rewrites a slot's file so that it loads faster.
    proc recompress_slot {slot} {
        set xml [read_recompressed_xml $slot]
        ::rl::write_file [clear_slot $slot] $xml
    }

    # Returns the active machine as openMSX serializes it.
    proc read_machine_xml {} {
        store_machine [activate_machine] [clear_slot probe]
        read_slot_xml probe
    }

    proc read_slot_xml {slot} {
        zlib gunzip [::rl::read_file [get_slot_path $slot]]
    }

    # openMSX's compression level encodes empty memory as matches at distance 1, which zlib inflates several
    # times more slowly than the longer distances of level 1.
    proc read_recompressed_xml {slot} {
        set xml [read_slot_xml $slot]
        set marker {encoding="gz-base64">}
        for {set first 0} {[set first [string first $marker $xml $first]] >= 0} {} {
            incr first [string length $marker]
            set last [expr {[string first < $xml $first] - 1}]
            # Line ends are written as character references.
            set base64 [regsub -all {&#\w+;} [string range $xml $first $last] ""]
            set memory [zlib decompress [binary decode base64 $base64]]
            set xml [string replace $xml $first $last [binary encode base64 [zlib compress $memory 1]]]
        }
        return $xml
    }

    # A state is a u32 header size, the header and the gzipped machine. The header is a Tcl list of the
    # format version, the full identity and the plugin state.
    proc clone_state {} {
        variable format_version
        set header [encoding convertto utf-8 [list $format_version [get_full_identity] [save_slot clone]]]
        binary format ia*a* [string length $header] $header [zlib gzip [read_recompressed_xml clone] -level 1]
    }

    proc restore_state {state} {
        variable identity
        lassign [parse_state $state] state_identity plugin_state machine
        if {$state_identity eq [get_full_identity]} {return [load_machine_bytes $machine $plugin_state]}
        if {![regexp {^(.*) (\d+)$} $state_identity -> prefix checksum] || $prefix ne $identity
            || ![llength [set old_columns [::rl::game_state::find_columns_by_checksum $checksum]]]} {
            ::rl::raise_user_error \
                "this state was made with \"$state_identity\", but the emulator runs \"[get_full_identity]\""
        }
        load_machine_bytes $machine $plugin_state
        ::rl::game_state::migrate_values $old_columns
    }

    # Restores a state of any game, for a caller that does not use the game state.
    proc restore_unchecked {state} {
        lassign [parse_state $state] - plugin_state machine
        load_machine_bytes $machine $plugin_state
    }

    # The identity and the CRC-32 of the column names, since a state holds its values by position.
    proc get_full_identity {} {
        variable identity
        return "$identity [zlib crc32 [::rl::game_state::get_columns]]"
    }

    proc parse_state {state} {
        variable format_version
        if {![binary scan $state iu size] || $size > [string length $state] - 4
            || [catch {lassign [encoding convertfrom utf-8 [string range $state 4 $size+3]] \
                version identity plugin_state}] || $version ne $format_version} {
            ::rl::raise_user_error "this is not a state from clone_state, in state format $format_version"
        }
        list $identity $plugin_state [string range $state $size+4 end]
    }

    proc load_machine_bytes {machine plugin_state} {
        ::rl::write_file [clear_slot clone] $machine
        load_slot clone $plugin_state
    }

    proc get_slot_path {slot} {
        variable directory
        file join $directory $slot.oms
    }

    # Deletes the slot's file and returns its path. ext4 and other file systems flush a file to disk
    # immediately when it overwrites an existing one.
    proc clear_slot {slot} {
        file delete [set path [get_slot_path $slot]]
        return $path
    }
}
