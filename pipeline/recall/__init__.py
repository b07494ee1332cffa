"""Finds the old turns that bear on a question. It takes turns, never a session."""
