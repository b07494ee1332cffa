"""Breaks the real pipeline under load, then compares every session with a fault-free replay."""
