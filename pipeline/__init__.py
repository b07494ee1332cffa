"""Turnstream. `pipeline.engine` and `pipeline.client` are public; all else is internal."""
