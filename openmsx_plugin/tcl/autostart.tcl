# Runs a game from power-on through its title screens to the start of play.

namespace eval ::rl::autostart {
    namespace export get_max_frames clear_cache run_boot_sequence is_reset_random run_random_boot

    variable max_frames 7200
    # The inputs since power-on, packed as the "step" verb takes them.
    variable boot_inputs ""
    # The plugin state of the slot "boot", which holds the machine before the script's first random wait.
    variable cached_state {}

    # Returns the number of frames at which the start of `game` has timed out.
    proc get_max_frames {game} {
        variable max_frames
        expr {[dict get $game start condition] eq "" ? $max_frames / 2 : $max_frames}
    }

    proc clear_cache {} {variable cached_state {}}

    # Returns the inputs that it used. With no `seed`, each random wait takes its minimum.
    proc run_boot_sequence {game {seed ""}} {
        variable boot_inputs
        set script [resolve_random_waits [dict get $game start script] $seed]
        if {[dict get $game start condition] ne ""} {
            restart_machine
            run_script $game $script
            run_until_started $game
            return $boot_inputs
        }
        # Menus often respond to up and down, so that pair is tried only if left and right have no effect.
        # If neither pair has one, episodes start where the taps end.
        foreach opposite_keys {{LEFT RIGHT} {UP DOWN}} {
            restart_machine
            run_script $game $script
            if {[run_until_responsive $game $opposite_keys]} break
        }
        return $boot_inputs
    }

    # Returns whether a reset has to use run_random_boot in place of the initial state.
    proc is_reset_random {game} {
        expr {$::rl::episode::random_start && [::rl::start_script::has_random_wait [dict get $game start script]]}
    }

    # Reaches the same state as run_boot_sequence, but runs what precedes the first random wait only once.
    proc run_random_boot {game seed} {
        variable cached_state
        variable boot_inputs ""
        set index [lsearch -exact -index 0 [dict get $game start script] random]
        set script [resolve_random_waits [dict get $game start script] $seed]
        if {![llength $cached_state]} {
            restart_machine
            run_script $game [lrange $script 0 $index-1]
            set cached_state [::rl::savestate::save_slot boot]
        }
        ::rl::savestate::load_slot boot $cached_state
        run_script $game [lrange $script $index end]
        run_until_started $game
    }

    # Returns `script` with a fixed wait for each random one. Evaluation's seeds, from 2^63 up, add an odd number
    # of frames in all, and other seeds an even number, so evaluation never repeats a start of training.
    proc resolve_random_waits {script seed} {
        set parity 0
        if {$seed ne ""} {
            # The seed is inverted so that these samples are independent of the episode's.
            ::rl::episode::seed_generator [expr {$seed ^ 0xFFFFFFFFFFFFFFFF}]
            set parity [expr {$seed >> 63}]
        }
        lmap command $script {
            if {[lindex $command 0] eq "random"} {
                lassign $command - frames maximum
                if {$seed ne ""} {
                    set choice_count [expr {($maximum - $frames - $parity) / 2 + 1}]
                    incr frames [expr {$parity + 2 * int([::rl::episode::sample_uniform] * $choice_count)}]
                    set parity 0
                }
                set command [list hold [::rl::keyboard::encode_keys {}] $frames]
            }
            set command
        }
    }

    proc run_script {game script} {
        set parameters [lmap name [dict keys [dict get $game variables]] {string cat raw_ $name}]
        foreach command $script {
            if {[lindex $command 0] eq "hold"} {
                lassign $command - matrix frames
                # Short inputs keep the game state's confirmations valid.
                for {} {$frames > 0} {incr frames -8} {
                    check_timeout $game "its script was still running"
                    run_input 1 $matrix [expr {$frames < 8 ? $frames : 8}]
                }
                continue
            }
            lassign $command - matrix code source
            set condition [list $parameters [list expr $code]]
            # tclint-disable-next-line command-args
            for {set frame 0} {![apply $condition {*}[::rl::game_state::get_signals]]} {incr frame} {
                check_timeout $game "{$source} never held"
                run_input [expr {$frame % 24 < 8}] $matrix 1
            }
            # The release keeps a following tap of the same key distinct.
            if {$frame && $matrix ne [::rl::keyboard::encode_keys {}]} {run_input 0 $matrix 8}
        }
    }

    proc check_timeout {game cause} {
        variable max_frames
        if {[::rl::game_state::get_frame_count] <= $max_frames} return
        set signals [lmap name [dict keys [dict get $game variables]] value [::rl::game_state::get_signals] {
            format %s=%s $name $value
        }]
        ::rl::raise_user_error "[dict get $game title] did not start in $max_frames frames: $cause.\
            Check the ROM and the machine. Last values: [join $signals]"
    }

    proc restart_machine {} {
        variable boot_inputs ""
        ::rl::savestate::power_on
    }

    # Taps for 8 frames in every 24, until the start condition has held long enough to confirm every variable.
    proc run_until_started {game} {
        set taps [dict get $game start taps]
        set required_frames 4
        foreach rule [list [dict get $game start] {*}[dict values [dict get $game variables]]] {
            set frames [expr {[dict get $rule confirm] + 2}]
            if {$frames > $required_frames} {set required_frames $frames}
        }
        set started_frames 0
        for {set frame 0} {$started_frames < $required_frames} {incr frame} {
            check_timeout $game "{[dict get $game start source]} never held"
            set tap [lindex $taps [expr {$frame / 24 % [llength $taps]}]]
            run_input [expr {$frame % 24 < 8 && !$started_frames}] $tap 1
            set started_frames [expr {[::rl::game_state::is_started] ? $started_frames + 1 : 0}]
        }
    }

    # With no known addresses, play has begun when `opposite_keys` affect VRAM both before and after a tap,
    # which would have closed a menu. A third response also suffices, in case the tap pauses the game.
    # Only the first of the taps is used for 1,800 frames, because the others pause some games.
    proc run_until_responsive {game opposite_keys} {
        set taps [dict get $game start taps]
        set response_count 0
        set responded 0
        set frame [::rl::game_state::get_frame_count]
        for {} {$frame < [get_max_frames $game]} {incr frame [expr {8 + $release_frames}]} {
            set tap [lindex $taps [expr {$frame < 1800 || $responded ? 0 : $frame / 60 % [llength $taps]}]]
            # Probes are slow, but frequent ones start the episode before the player takes damage.
            set release_frames [expr {$frame < 1200 || $responded ? 16 : 52}]
            run_input 1 $tap 8
            run_input 0 $tap $release_frames
            set responded_before $responded
            set responded [is_responsive {*}$opposite_keys]
            if {$responded && ($responded_before || $response_count == 2)} {
                return 1
            }
            incr response_count $responded
        }
        return 0
    }

    # Any key shifts a game's timing, and so the random numbers of a logo or demo. A difference counts only
    # if it recurs with other random numbers: another R register, and an additional unused key.
    proc is_responsive {first_key second_key} {
        set plugin_state [::rl::savestate::save_slot probe]
        set first_vram [probe_vram $first_key $plugin_state]
        set second_vram [probe_vram $second_key $plugin_state]
        if {$first_vram eq $second_vram} {
            return 0
        }
        reg r [expr {[reg r] ^ 0x2B}]
        set first_repeat_vram [probe_vram [list $first_key U] $plugin_state]
        reg r [expr {[reg r] ^ 0x55}]
        set second_repeat_vram [probe_vram [list $second_key U] $plugin_state]
        foreach first [split $first_vram ""] first_repeat [split $first_repeat_vram ""] \
            second [split $second_vram ""] second_repeat [split $second_repeat_vram ""] {
            if {$first ne $second && $first eq $first_repeat && $second eq $second_repeat} {
                return 1
            }
        }
        return 0
    }

    # Returns VRAM after pressing `keys` for 20 frames, and restores the machine.
    proc probe_vram {keys plugin_state} {
        ::rl::episode::run_step [::rl::keyboard::encode_keys $keys] 20 0
        set vram [debug read_block {physical VRAM} 0 [debug size {physical VRAM}]]
        ::rl::savestate::load_slot probe $plugin_state
        return $vram
    }

    proc run_input {is_pressed matrix frames} {
        variable boot_inputs
        if {!$is_pressed} {set matrix [binary format x11]}
        append boot_inputs [binary format a11cc $matrix $frames 0]
        ::rl::episode::run_step $matrix $frames 0
    }
}
