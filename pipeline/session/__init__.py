"""The state machine of one conversation. Pure: time and token counts come in as arguments."""
