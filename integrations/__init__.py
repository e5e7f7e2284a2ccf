"""One module for each outside system, turning its words into the words of `bot.model`."""
