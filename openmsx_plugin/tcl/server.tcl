# Handles the agent's requests. docs/protocol.md describes each verb.

namespace eval ::rl::server {
    namespace export set_game get_game load_cartridge launch_machine describe_vdp describe_error send_hello \
        serve_requests get_request_count handle_request run_steps parse_input pack_response get_status
    namespace import ::rl::arguments::* ::rl::expressions::parse_integer ::rl::json::* ::rl::get_environment

    variable protocol_version 1
    variable max_inputs 65536
    variable game
    variable request_count 0
    # The plugin's part of the initial state, which "reset" restores. Empty until it is set.
    variable initial_state {}

    proc set_game {new_game} {
        variable game $new_game
        ::rl::game_state::compile_game $game
        ::rl::episode::set_game $game
        ::rl::rewards::set_game $game
        ::rl::video::set_observation_kind none
        ::rl::video::set_sprite_detail 0
    }

    proc get_game {} {return $::rl::server::game}

    proc get_request_count {} {return $::rl::server::request_count}

    # Selects what is served, and returns its fields of the hello. `cartridge` is the arguments of "carta".
    proc load_cartridge {game machine_name cartridge sha1} {
        variable initial_state {}
        set_game $game
        ::rl::savestate::set_machine_config [dict get $game name] $machine_name $cartridge $sha1
        list rom [encode_string $sha1] machine [encode_string $machine_name] \
            game [::rl::description::describe_game $game] game_file [encode_string [dict get $game path]]
    }

    # Starts the machine that the MSXRL_* environment variables specify, and returns the fields of the hello.
    proc launch_machine {} {
        set game [::rl::registry::find_game [get_environment GAMES] [get_environment GAME] [get_environment SHA1]]
        set machine_name [get_environment MACHINE]
        if {$machine_name eq ""} {set machine_name [dict get $game machine]}
        set machine_names [openmsx_info machines]
        set index [lsearch -exact -nocase $machine_names $machine_name]
        if {$index < 0} {
            ::rl::raise_user_error "openMSX has no machine \"$machine_name\". Those that need no system ROMs:\
                [join [lsearch -all -inline $machine_names C-BIOS*] {, }]"
        }
        set machine_name [lindex $machine_names $index]
        set cartridge [list [get_environment ROM]]
        if {[dict get $game mapper] ne ""} {lappend cartridge -romtype [dict get $game mapper]}
        set fields [load_cartridge $game $machine_name $cartridge [get_environment SHA1]]
        if {[catch ::rl::savestate::power_on message]} {
            ::rl::raise_user_error "openMSX cannot run this cartridge on $machine_name: $message"
        }
        list {*}$fields {*}[describe_vdp]
    }

    # openMSX 18 names the chip only in the machine's configuration, which a serialized machine includes.
    proc describe_vdp {} {
        regexp {<VDP .*?<version>\s*(\w+)\s*<} [::rl::savestate::read_machine_xml] -> chip
        list vdp [encode_string $chip] msx1 [encode_boolean [expr {$chip ni {V9938 V9958}}]] \
            vram_bytes [debug size {physical VRAM}]
    }

    # Returns the fields of the hello for a launch that failed.
    proc describe_error {message options} {
        list error [encode_string [::rl::format_error $message $options]]
    }

    # `fields` alternates names and JSON values.
    proc send_hello {channel secret fields} {
        variable protocol_version
        ::rl::zmtp::send_message $channel [encoding convertto utf-8 [encode_object [list protocol $protocol_version \
            secret [encode_string $secret] openmsx [encode_string [openmsx_info version]] {*}$fields]]]
    }

    # Runs in a coroutine until the connection closes, which raises {RL DISCONNECT} or a POSIX error.
    proc serve_requests {channel {handler handle_request}} {
        variable request_count
        while 1 {
            incr request_count
            set verb ""
            set payload ""
            binary scan [::rl::zmtp::receive_message $channel] A8a* verb payload
            if {[catch {$handler $verb $payload} reply options]} {
                if {[dict get $options -errorcode] eq {RL DISCONNECT}} {throw {RL DISCONNECT} $reply}
                set text [encoding convertto utf-8 [::rl::format_error $reply $options]]
                ::rl::zmtp::send_message $channel [binary format ca* 1 $text]
            } else {
                ::rl::zmtp::send_message $channel [binary format xa* $reply]
            }
        }
    }

    proc handle_request {verb payload} {
        switch -exact -- $verb {
            step {run_steps $payload}
            reset {reset_episode $payload}
            clone {::rl::savestate::clone_state}
            restore {
                ::rl::savestate::restore_state $payload
                pack_response [list [::rl::episode::pack_record 0]]
            }
            settings {update_settings [encoding convertfrom utf-8 $payload]}
            view {
                ::rl::video::set_ranges [::rl::video::parse_ranges $payload]
                ::rl::video::read_observation
            }
            peek {::rl::video::read_video [::rl::video::read_registers] [::rl::video::parse_ranges $payload]}
            splits {::rl::splits::read_splits}
            shot {string cat [::rl::video::read_registers] [::rl::capture::capture_screenshot]}
            room {
                if {![binary scan $payload i room]} {::rl::raise_user_error "expected a room number of 4 bytes"}
                ::rl::ram_decoder::set_detected_room $room
            }
            power {
                ::rl::savestate::power_on
                pack_response [list [::rl::episode::pack_record 0]]
            }
            start {start_game $payload}
            mark {set_initial_state}
            status {get_status}
            default {::rl::raise_user_error "unknown verb \"$verb\""}
        }
    }

    proc run_steps {inputs} {
        variable max_inputs
        set size [string length $inputs]
        if {$size % 13 || !$size || $size > 13 * $max_inputs} {
            ::rl::raise_user_error "expected 1 to $max_inputs inputs of 13 bytes, got $size bytes"
        }
        for {set offset 0} {$offset < $size} {incr offset 13} {
            lassign [parse_input [string range $inputs $offset [expr {$offset + 12}]]] keys frames delay
            lappend records [::rl::episode::run_step $keys $frames $delay]
            if {$::rl::episode::status} break
        }
        pack_response $records
    }

    # Returns the key matrix, the frames and the delay of a 13-byte input.
    proc parse_input {input} {
        binary scan $input a11cucu keys frames delay
        if {!$frames || ($delay > $frames && $delay != 255)} {
            ::rl::raise_user_error "expected at least one frame, and a delay within the frames or 255;\
                got frames $frames and delay $delay"
        }
        list $keys $frames $delay
    }

    proc reset_episode {payload} {
        variable initial_state
        if {[binary scan $payload wucua* seed wait state] != 3} {
            ::rl::raise_user_error "expected a seed of 8 bytes and a flag"
        }
        if {[string length $state]} {
            ::rl::savestate::restore_state $state
        } elseif {$wait && [::rl::autostart::is_reset_random [get_game]]} {
            ::rl::autostart::run_random_boot [get_game] $seed
        } else {
            if {![llength $initial_state]} start_game
            ::rl::savestate::load_slot initial $initial_state
        }
        pack_response [list [::rl::episode::begin_episode $seed $wait]]
    }

    proc start_game {{payload ""}} {
        if {![binary scan $payload wu seed]} {set seed ""}
        set boot_inputs [::rl::autostart::run_boot_sequence [get_game] $seed]
        set_initial_state
        return $boot_inputs
    }

    proc set_initial_state {} {
        variable initial_state [::rl::savestate::save_slot initial]
        ::rl::savestate::recompress_slot initial
        return
    }

    proc get_status {} {
        encode_object [list frame_rate [::rl::frames::get_frame_rate] frames [::rl::game_state::get_frame_count] \
            checksum [zlib crc32 [debug read_block memory 0xC000 0x4000]]]
    }

    proc pack_response {records} {
        set sprites ""
        if {$::rl::video::sprite_detail} {set sprites [::rl::video::read_sprite_table]}
        set response [binary format iii* [llength $records] [string length $sprites] $::rl::game_state::signals]
        append response {*}$records $sprites [::rl::video::read_observation]
    }

    # Applies no setting unless all are valid.
    proc update_settings {settings} {
        set episode_settings {}
        set weights {}
        dict for {name value} $settings {
            set name [parse_choice $name [concat observe sprites splits weights [::rl::episode::get_setting_names]]]
            switch $name {
                observe {set observation_kind [parse_choice $value {none ram video header screenshot}]}
                sprites {set sprite_detail [parse_integer $value 0 2]}
                splits {set splits_enabled [parse_integer $value 0 1]}
                weights {
                    dict for {component weight} $value {
                        dict set weights [parse_choice $component [::rl::rewards::get_components]] [parse_float $weight]
                    }
                }
                sticky {dict set episode_settings sticky [parse_float $value]}
                start_wait {dict set episode_settings start_wait [parse_integer $value 0 250]}
                default {dict set episode_settings $name [parse_integer $value 0 0x7FFFFFFF]}
            }
        }
        # This is first because it fails if "screenshot" has no renderer.
        if {[info exists observation_kind]} {::rl::video::set_observation_kind $observation_kind}
        if {[info exists sprite_detail]} {::rl::video::set_sprite_detail $sprite_detail}
        if {[info exists splits_enabled]} {::rl::splits::set_enabled $splits_enabled}
        ::rl::episode::update_settings $episode_settings
        ::rl::rewards::update_weights $weights
        return
    }
}
