"""The step that every driver shares, and the drivers that need no Kafka."""
