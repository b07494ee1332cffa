"""The archive of everything, in ClickHouse."""
