"""Removes fillers, repeats and restarts from speech."""
