"""From signals to proposals.

`intake` stores what arrives, so that the sender can be answered at once. `sorting` then takes each
signal through the rest: find its node (`strays` if none), `rating`, `evidence` for what is no fault
by itself, `storms`, and `faults`, which opens or joins a drain.
"""
