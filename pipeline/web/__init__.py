"""HTTP routes and the inspector page."""
