"""Background work that a session asks for, and what comes back.

`through` is the position in the session that the work reaches. `revision` counts the changes to
turns that work had already covered: a result from an earlier revision is stale.
"""

from msgspec import Struct


class SessionMessage(Struct, tag_field="type", omit_defaults=True):
    """What the roles send each other about one session."""

    session_id: str


class Line(Struct, array_like=True):
    """A turn as plain text of at most 4,000 characters, with placeholders for images."""

    role: str
    speaker: str
    text: str


class SummaryJob(SessionMessage, tag="summarise"):
    """Fold `lines` into the `previous` summary, in about `size` words or Chinese characters."""

    revision: int
    through: int
    previous: str
    lines: list[Line]
    size: int


class SummaryResult(SessionMessage, tag="summary"):
    """`author` is the model's name, or `textrank`."""

    revision: int
    through: int
    text: str
    author: str
    seconds: float
    input_tokens: int = 0
    output_tokens: int = 0


class VectorJob(SessionMessage, tag="vectorise"):
    """`arrivals` names the turn of each text."""

    revision: int
    through: int
    arrivals: list[int]
    texts: list[str]


class VectorResult(SessionMessage, tag="vectors"):
    """One row of signed bytes for each turn."""

    revision: int
    through: int
    arrivals: list[int]
    model: str
    rows: list[bytes]


class Memory(Struct, omit_defaults=True):
    """What one session adds to its user's memory. `obsolete` quotes earlier entries to drop."""

    preferences: list[str] = []
    facts: list[str] = []
    tasks: list[str] = []
    summary: str = ""
    obsolete: list[str] = []


class MemoryJob(SessionMessage, tag="remember"):
    """`known` is the user's memory so far, and `lines` are the turns that `summary` lacks."""

    revision: int
    through: int
    known: Memory
    summary: str
    pins: list[str]
    lines: list[Line]


class MemoryResult(SessionMessage, tag="memory"):
    revision: int
    through: int
    memory: Memory


Job = SummaryJob | VectorJob | MemoryJob
Result = SummaryResult | VectorResult | MemoryResult
