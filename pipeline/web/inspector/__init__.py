"""The inspector page. Its data routes are internal, and may change with any release."""
