"""Where state lives: in memory, in Redis and in ClickHouse."""
