"""Reads speech recognisers' own events."""
