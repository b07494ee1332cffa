"""Measures what compaction costs: the same turn answered from its history and from its context."""
