# A calculator game: select the digit of an approaching invader, and fire.

format 1
title "Digital Invader"
author "Hitoshi Iwai (aburi6800)"
license MIT
homepage https://github.com/aburi6800/msx-digitalinvader
# dist/dgtl-inv.rom
rom 1d327b328b305d1e20659f42c17fae36ca223736

# 0 round start, 1 playing, 2 round cleared, 3 life lost, 4 game over or title
variable state 0xC073
variable round 0xC070
variable score 0xC071 -bytes 2
variable lives 0xC078
# The game also ends when a round's shots run out.
variable shots 0xC079

start {state == 1 && round == 1 && lives == 3} -tap SPACE -script {
    wait until {state == 4}
    # The digits depend on how long the title is shown.
    wait 0 400
}
in_game {state <= 4 && round > 0 && lives <= 3}
end game_over {state == 4}

reward score 0.01
reward step 0
reward game_over -1

action NOOP {}
action AIM {LEFT}
action FIRE {RIGHT}
