"""What Turnstream is compared with. Each module is a process that reads `TURNSTREAM_*` variables."""

# On the turns that only give a session its past, which a peer stores and builds no context for.
HISTORY_HEADER = "history"
