"""Plain text: its terms, dates, corrections and tokens, and how to quote and clip it."""
