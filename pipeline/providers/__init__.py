"""Each provider's shapes: reading its messages and usage, and rendering its requests."""
