"""What Turnstream is compared with: each is a process, set up by `TURNSTREAM_*` variables."""

# On the turns that only give a session its past, which a peer stores and builds no context for.
HISTORY_HEADER = "history"
# A peer makes this file in its data folder once it has loaded all that it needs.
READY_FILE = "ready"
