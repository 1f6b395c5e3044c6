"""A model in daily use: who is due for a score, the log of those scores, and what it shows over the months."""
