"""Turnstream. Only `pipeline.client` is public; every other module is internal."""
