"""Everything that comes in. Thin: parse, authorise, call the bot, reply."""
