"""Makes ordered turns of speech segments, and decides when the speaker has finished."""
