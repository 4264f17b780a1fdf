# One screen a round: turn, charge and release to cross the floor to the exit, collecting chips.

format 1
title "Corridor Runner"
author "ABURI GAMES (aburi6800)"
license MIT
homepage https://github.com/aburi6800/msx-CorridorRunner
# dist/c-runner.rom
rom 6693e8a0baef87cdc73e2c42b61d8fac2a6dd296

# 1 title, 3 round start, 4 playing, 5 game over, 6 round cleared, 7 all rounds cleared
variable state 0xC1E3
variable round 0xC1E4
# Spare lives. They stay at 0 when the last life is lost.
variable lives 0xC1E6
# From 5 up, the player is falling or exploding.
variable mode 0xC207
# The screen shows two more zeros.
variable hundreds 0xC213 -bytes 3 -bcd -order big
derive score {hundreds * 100}

start {state == 4}
in_game {state >= 3 && state <= 7}
playing {state == 4}
dying {state == 4 && mode >= 5}
end game_over {state == 5}
goal {state == 7}

reward score 0.001
reward step 0

action NOOP {}
action LEFT {LEFT}
action RIGHT {RIGHT}
action CHARGE {DOWN}
