"""Decides. Knows no chat system, scheduler or HTTP; its only I/O is its own SQLite file."""
