# Copies the bytes from which the agent builds an observation. Screen modes are decoded by the agent.

namespace eval ::rl::video {
    namespace export set_observation_kind set_sprite_detail touch_vram read_observation read_registers \
        read_video parse_ranges set_ranges read_sprite_table write_tag remove_tag

    variable observation_kind none
    # 0 reports no sprites, 1 their attributes, and 2 also their patterns.
    variable sprite_detail 0
    # Layout key -> the VRAM addresses and lengths that the agent requested for that layout.
    variable ranges_by_layout {}
    variable max_layouts 1024
    # The bytes of VRAM that a tag has replaced, or "".
    variable tagged_bytes ""

    proc set_observation_kind {kind} {
        if {$kind eq "screenshot"} ::rl::capture::enable_capture
        variable observation_kind $kind
        variable ranges_by_layout {}
    }

    proc set_sprite_detail {detail} {
        variable sprite_detail $detail
    }

    # A VRAM read can take an access slot from the command engine, which shifts the game's timing. Only the
    # first read at an instant does so. Every step performs one, so that observing has no further effect.
    proc touch_vram {} {
        debug read {physical VRAM} 0
    }

    proc read_observation {} {
        variable observation_kind
        variable ranges_by_layout
        switch $observation_kind {
            header {
                return [binary format a*a*i [debug read_block {VDP regs} 0 28] \
                    [debug read_block {VDP palette} 0 32] $::rl::savestate::switch_count]
            }
            none {return ""}
            ram {return [debug read_block memory 0xC000 0x4000]}
            screenshot {return [read_registers][::rl::capture::capture_screenshot]}
        }
        set registers [read_registers]
        set layout [get_layout_key $registers]
        if {![dict exists $ranges_by_layout $layout]} {
            return $registers
        }
        read_video $registers [dict get $ranges_by_layout $layout]
    }

    # Lets the agent find VRAM in this process's memory. Each byte is inverted as it is written, so that no
    # buffer but VRAM holds the tag. The writes follow a read at the same instant, so they take no access slot.
    proc write_tag {inverted_tag} {
        if {[string length $inverted_tag] != 8} {::rl::raise_user_error "expected a tag of 8 bytes"}
        variable tagged_bytes [debug read_block {physical VRAM} 0 8]
        binary scan $inverted_tag cu* bytes
        set address -1
        foreach byte $bytes {debug write {physical VRAM} [incr address] [expr {$byte ^ 0xFF}]}
        binary format i [pid]
    }

    proc remove_tag {} {
        variable tagged_bytes
        debug write_block {physical VRAM} 0 $tagged_bytes
        set tagged_bytes ""
    }

    proc read_registers {} {
        debug read_block {VDP regs} 0 28
    }

    # Returns `prefix`, the palette and the VRAM ranges.
    proc read_video {prefix ranges} {
        append prefix [debug read_block {VDP palette} 0 32]
        foreach {address length} $ranges {
            append prefix [debug read_block {physical VRAM} $address $length]
        }
        return $prefix
    }

    proc parse_ranges {payload} {
        binary scan $payload iu* ranges
        set total_bytes 0
        foreach {address length} $ranges {
            if {$length eq "" || [incr total_bytes [expr {$length + 1}]] > 0x40000} {
                ::rl::raise_user_error "expected pairs of address and length, for 256 KiB at most"
            }
        }
        return $ranges
    }

    # Sets the ranges that are observed whenever the VDP has its current layout.
    proc set_ranges {ranges} {
        variable ranges_by_layout
        variable max_layouts
        if {[dict size $ranges_by_layout] >= $max_layouts} {set ranges_by_layout {}}
        dict set ranges_by_layout [get_layout_key [read_registers]] $ranges
    }

    # Registers 0 to 6, 8 to 13, 23 and 25.
    proc get_layout_key {registers} {
        binary scan $registers isc@8is@23c@25c r0_to_3 r4_to_5 r6 r8_to_11 r12_to_13 r23 r25
        list $r0_to_3 $r4_to_5 $r6 $r8_to_11 $r12_to_13 $r23 $r25
    }

    # Returns the sprite attribute table, the y value that terminates it, and the vertical scroll. With a
    # sprite_detail of 2, registers 1 and 9 and the pattern table follow.
    proc read_sprite_table {} {
        binary scan [read_registers] cucu@5cucu@9cu@11cu@23cu mode size base_low pattern_base lines base_high scroll
        set mask [expr {[debug size {physical VRAM}] - 1}]
        set address [expr {($base_high << 15 | $base_low << 7) & $mask}]
        set is_mode_2 [expr {$mode & 12}]
        set table [binary format a*cc [debug read_block VRAM [expr {$is_mode_2 ? $address & ~0x1FF : $address}] 128] \
            [expr {$is_mode_2 ? 216 : 208}] $scroll]
        if {$::rl::video::sprite_detail == 1} {return $table}
        # A TMS99x8 has no register 9.
        if {$mask <= 0x3FFF} {set lines 0}
        binary format a*cca* $table $size $lines [debug read_block VRAM [expr {$pattern_base << 11 & $mask}] 2048]
    }
}
