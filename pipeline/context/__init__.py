"""From a session's state to a request that fits its budget. Pure."""
