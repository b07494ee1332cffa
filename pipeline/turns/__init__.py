"""A turn as the core holds it, and the tokens that it takes."""
