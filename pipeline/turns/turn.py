"""A turn as a session holds it. Once it is in a session it is replaced, never changed."""

from collections.abc import Iterator

from msgspec import Struct

from pipeline.pins.pin import Pin
from pipeline.records.content import Content, Image, ToolCall, ToolResult, plain
from pipeline.records.events import Role, Usage
from pipeline.text.terms import terms

INTERRUPTED_MARK = " [interrupted]"
# Words past this point of one turn are not searched.
_SEARCHED_CHARACTERS = 20_000


class Segment(Struct, kw_only=True, omit_defaults=True, gc=False):
    """One utterance of a spoken turn, as the recogniser last reported it."""

    ids: tuple[str, ...]
    arrival: int
    sent: float
    text: str
    utterance: str | None = None
    start_ms: float | None = None
    end_ms: float | None = None
    final: bool = True
    end_of_turn: bool = False
    # An interim whose final did not come in time.
    promoted: bool = False
    # A pause followed, so a reply was asked for.
    paused: bool = False
    # Why it is taken for the recogniser's invention.
    dropped: str = ""

    @property
    def heard(self) -> str:
        return "" if self.dropped else self.text

    @property
    def settled(self) -> bool:
        return self.final or self.promoted


class Turn(Struct, kw_only=True, omit_defaults=True, gc=False):
    id: str
    role: Role
    content: Content
    # Counts the session's records as they came. Unlike a position, it never shifts.
    arrival: int
    # The Kafka timestamp and partition of its record.
    sent: float
    partition: int = 0
    ts: float | None = None
    day: str = ""
    name: str = ""
    reply_to: str | None = None
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    segments: tuple[Segment, ...] = ()
    usage: Usage | None = None
    metadata: dict[str, str] | None = None
    interrupted: bool = False
    # Its text before the first revision.
    original: str | None = None
    # A listening noise.
    quiet: bool = False
    # Our own summary, sent back to us.
    echo: bool = False
    # It sounds like a change to something said before.
    corrective: bool = False
    tokens: int = 0
    topic: int = 0
    # The earlier topic that it returns to.
    resumes: int | None = None
    pins: tuple[Pin, ...] = ()
    cached_terms: tuple[str, ...] | None = None

    @property
    def text(self) -> str:
        """All that it says, for summaries, search and pins."""
        if isinstance(self.content, str) and not (self.calls or self.results or self.interrupted):
            return self.content
        lines = [plain(result.content) for result in self.results]
        lines.append(plain(self.content))
        lines += [f"{call.name}({call.arguments})" for call in self.calls]
        text = "\n".join(filter(None, lines))
        return text + INTERRUPTED_MARK if text and self.interrupted else text

    @property
    def raw_text(self) -> str:
        """As it came, before cleaning and revision."""
        if self.original is not None:
            return self.original
        if self.segments:
            return join_speech([segment.text for segment in self.segments])
        return self.text.removesuffix(INTERRUPTED_MARK) if self.interrupted else self.text

    @property
    def terms(self) -> tuple[str, ...]:
        if self.cached_terms is None:
            self.cached_terms = tuple(terms(self.text[:_SEARCHED_CHARACTERS]))
        return self.cached_terms

    @property
    def visible(self) -> bool:
        """Whether a request would show it. Only such a turn costs tokens."""
        return self.tokens > 0

    @property
    def starts_round(self) -> bool:
        return self.role == "user" and self.tokens > 0 and not self.results

    @property
    def worth_keeping(self) -> bool:
        return bool(self.content or self.calls or self.results) and not (self.quiet or self.echo)

    def ids(self) -> Iterator[str]:
        yield self.id
        for segment in self.segments:
            yield from segment.ids

    def images(self) -> Iterator[Image]:
        for content in (*(result.content for result in self.results), self.content):
            if not isinstance(content, str):
                yield from (part for part in content if isinstance(part, Image))


def join_speech(pieces: list[str]) -> str:
    """With a space between pieces, except between Chinese characters."""
    joined = ""
    for piece in filter(None, pieces):
        unspaced = not joined or (joined[-1] >= "\u3000" and piece[0] >= "\u3000")
        joined += piece if unspaced else f" {piece}"
    return joined
