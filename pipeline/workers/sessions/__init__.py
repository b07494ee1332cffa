"""The sessions role: runs the engine's step on each partition's records."""
