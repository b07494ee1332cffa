"""A data set's turn as the topic detector reads it, with no session around it."""

from typing import NamedTuple

# How many turns back the detector is shown.
RECENT = 24


class Turn(NamedTuple):
    role: str
    text: str
    terms: list[str]
    topic: int
