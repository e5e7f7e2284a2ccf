"""From signals to proposals.

`intake` stores what arrives, so that the sender can be answered at once. `sorting` then finds each
signal's node and decides what it amounts to.
"""
