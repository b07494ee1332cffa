"""Kafka topics, Redis and ClickHouse."""
