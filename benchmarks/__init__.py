"""Measurements of quality and speed. Each runs as `python -m benchmarks.NAME FOLDER`."""
