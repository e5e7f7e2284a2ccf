"""What people ask of the bot, from any door.

Each function works inside one ledger, whose actor is the person. It changes no cluster: it
records what is wanted, and the reconciler carries that out. It raises `Declined` with the reason
if it does nothing.
"""
