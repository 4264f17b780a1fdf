# Vampire Killer (Konami, 1986). Bring your own ROM.
# Addresses that were not seen on the running game come from the public disassembly notes
# 0xe1f/VampireKiller and antxiko/VampireKiller-disassembly on GitHub.

format 1
title "Vampire Killer"
rom 5ef7d03b138a2023f6def241b671c666f97ed83b
# openMSX lists these dumps under the same title. They are untried.
rom 5460a88c25386b1b950b57fc1325fd75587cc825
rom b58e77f819dfbde72845801cff4b4e0a2f20ef5f
rom e78511a2b8cca37a96aa396c938863c92a20c797
machine C-BIOS_MSX2_JP
# This version is faster to render.
picture -version 1
stages 0 18

# 0 logo, 1 title, 2 demo, 3 intro, 4 stage or life start, 5 playing, 6 life lost, 7 game over,
# 8 boss cleared, 9 room change, 10 leaving stage 0, 11 pause, 12 vendor
variable state 0xC000
variable real_game 0xC002 -mask 0x40
# 0 ground, 1 jump, 2 crouch, 3 stairs, 4 fall, 5 hurt, 6 dying
variable pose 0xC420
variable stage 0xD000 -confirm 2
variable room 0xD001
variable x 0xC427
variable y 0xC425
variable facing 0xC42C
variable health 0xC415
# Spare lives. They read one too many for a frame when the stage changes.
variable lives 0xC410 -bcd -confirm 2
variable score 0xC405 -bytes 3 -bcd -confirm 1
variable weapon 0xC416
# Hearts.
variable pickups 0xC417 -bcd
variable keys 0xC701 -mask 0x01
variable boss 0xCE00
# It is refilled before the stage changes.
variable boss_health 0xC418 -when {state == 5}
variable ending 0xCE40
variable map_open 0xCF38

table scenery 0xC470 8 16 {present 0 y 1 x 2 kind 4}
table items 0xC500 8 16 {present 0 id 4}
count blocks scenery {present && (kind == 2 || kind == 3)} -when {state == 5}
count key_in_view items {present && id == 24} -when {state == 5}
variable chest_key 0xC701 -mask 0x02
# It is stale while no boss is present. The last boss changes form in phases 2 to 5.
variable boss_phase 0xCE01 -when {boss}
# Identifies which blocks stand, whatever their slots. Squaring separates sets with equal coordinate sums.
sum block_layout scenery {present && (kind == 2 || kind == 3) ? (y + x / 16 + 1) * (y + x / 16 + 1) : 0} \
    -when {state == 5}
derive on_stairs {pose == 3}
# The last boss returns with full health. `boss` is cleared when the ending begins.
derive boss_form {stage == 18 && boss_phase >= 6 && (boss || !boss_health)}
derive boss_health_lost {boss_form ? 256 - boss_health : boss == 6 && boss_phase >= 2 ? 128 : 128 - boss_health}

start {real_game && state == 5}
in_game {real_game && state >= 4 && state <= 12}
playing {state == 5 && !map_open && !ending}
dying {state == 5 && pose == 6}
steady {pose == 0 || pose == 2 || pose == 3}
end game_over {state == 7 || !real_game}
goal {ending} -confirm 2

progress {keys + 2 * doors + (doors ? boss_health_lost : 0)}
place {on_stairs key_in_view block_layout}
inventory {weapon chest_key}
resources {health lives}

phrase "get the key" progress 1
phrase "go to room #" room
phrase "leave the stage" exit

# The stage number in the HUD, and the ending's text.
shows 0 108 0 64 8 0xba3f0aa5
shows 1 108 0 64 8 0x68e1ceb2
shows 2 108 0 64 8 0x1b079847
shows 3 108 0 64 8 0x79c6ca5c
shows 4 108 0 64 8 0x7b5c62c6
shows 5 108 0 64 8 0x7fcb6af2
shows 6 108 0 64 8 0xdd478fb5
shows 7 108 0 64 8 0xab6d8728
shows 8 108 0 64 8 0xc488d22a
shows 9 108 0 64 8 0x5d19bb26
shows 10 108 0 64 8 0x74da5f26
shows 11 108 0 64 8 0xa6049b31
shows 12 108 0 64 8 0xd5e2cdc4
shows 13 108 0 64 8 0xb7239fdf
shows 14 108 0 64 8 0xb5b93745
shows 15 108 0 64 8 0xb12e3f71
shows 16 108 0 64 8 0x13a2da36
shows 17 108 0 64 8 0x6588d2ab
shows 18 108 0 64 8 0x0a6d87a9
shows goal 32 196 176 8 0xd65c78e1

action NOOP {}
action RIGHT {RIGHT}
action LEFT {LEFT}
action UP {UP}
action DOWN {DOWN}
action ATTACK {SPACE}
action RIGHT_JUMP {RIGHT UP}
action LEFT_JUMP {LEFT UP}
action RIGHT_JUMP_ATTACK {RIGHT UP SPACE}
action LEFT_JUMP_ATTACK {LEFT UP SPACE}
action CROUCH_ATTACK {DOWN SPACE}
# Shift declines a vendor's offer.
buttons {SPACE SHIFT}
