"""Wire types and their validation."""
