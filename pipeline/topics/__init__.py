"""Notices when the user changes the topic."""
