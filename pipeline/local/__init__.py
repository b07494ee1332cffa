"""Starts Kafka and Redis on one machine."""
