"""Embedder, summarisers, rankers and token counters."""
