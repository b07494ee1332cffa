"""Open sessions and users' memory, in Redis."""
