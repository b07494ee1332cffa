"""Masks records before they reach Kafka, for `mask = "all"`."""

from collections import deque
from dataclasses import dataclass, field

from cachetools import TTLCache

from pipeline.decoding import decode
from pipeline.errors import InvalidRecord
from pipeline.masking.detector import Detector
from pipeline.masking.questions import expected_after
from pipeline.masking.records import masked_record
from pipeline.masking.secrets import NO_SECRETS, Secrets
from pipeline.records.content import plain
from pipeline.records.events import End, Erase, NewTurn, SessionEvent
from pipeline.settings import Settings

_SESSIONS_FOLLOWED = 10_000
_TURNS_KEPT = 6
_CHARACTERS_KEPT = 400


@dataclass(slots=True)
class _Conversation:
    secrets: Secrets = field(default_factory=lambda: NO_SECRETS)
    newest_first: deque[tuple[str, str]] = field(default_factory=lambda: deque(maxlen=_TURNS_KEPT))


class RecordMasker:
    """It follows the conversations that pass through it, to know a bare answer and an echo."""

    def __init__(self, settings: Settings) -> None:
        self._detector = Detector(settings.mask_patterns, settings.mask_contacts)
        self._conversations: TTLCache[str, _Conversation] = TTLCache(
            _SESSIONS_FOLLOWED, settings.idle_s
        )

    def mask(self, key: str, record: bytes) -> bytes:
        try:
            event = decode(record)
        except InvalidRecord:
            event = None
        session_id = event.session_id if isinstance(event, SessionEvent) else key
        known = self._conversations.pop(session_id, None) or _Conversation()
        turn = event if isinstance(event, NewTurn) else None
        earlier = known.newest_first if turn is None or turn.role == "user" else ()
        record, known.secrets = masked_record(
            record, self._detector, known.secrets, lambda: expected_after(earlier)
        )
        if turn:
            known.newest_first.appendleft((turn.role, plain(turn.body.content)[-_CHARACTERS_KEPT:]))
        if not isinstance(event, End | Erase):
            self._conversations[session_id] = known
        return record
