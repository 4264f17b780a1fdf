# Any cartridge that has no game file. Nothing is known of its memory, so only novelty is rewarded.

format 1
title "Unknown cartridge"
picture -rooms
start responsive -tap {SPACE RETURN 1 M}

# Backtracking may be necessary, and the position within a room is unknown.
reward step 0
reward stuck 0
reward back_and_forth 0
reward new_position 0

action NOOP {}
action RIGHT {RIGHT}
action LEFT {LEFT}
action UP {UP}
action DOWN {DOWN}
action A {SPACE}
action B {M}
action UP_RIGHT {UP RIGHT}
action UP_LEFT {UP LEFT}
action DOWN_RIGHT {DOWN RIGHT}
action DOWN_LEFT {DOWN LEFT}
action RIGHT_A {RIGHT SPACE}
action LEFT_A {LEFT SPACE}
action UP_A {UP SPACE}
action DOWN_A {DOWN SPACE}
action RIGHT_B {RIGHT M}
action LEFT_B {LEFT M}
buttons {SPACE M}
