"""What Turnstream is compared with: each is a process, set up by `TURNSTREAM_*` variables."""

# On the turns that only give a session its past, which a peer stores and builds no context for.
HISTORY_HEADER = "history"
