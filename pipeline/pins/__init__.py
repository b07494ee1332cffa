"""Values that stay verbatim after their turn has left the window."""
