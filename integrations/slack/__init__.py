"""Slack: what is shown there, and how it is delivered."""
