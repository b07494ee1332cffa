"""Redis and ClickHouse."""
