"""Decides the session of each record in a file, so that two conversations never become one."""

from collections import Counter
from typing import Any

from pipeline.cli.conversations import is_sharegpt
from pipeline.cli.field_names import POSSIBLE_SESSION_NAMES, SESSION_NAMES, first_named, folded

_SPELLED_ALIKE = {"userid": "user_id", "tenantid": "tenant_id", "turnid": "turn_id"}


def lacks_session(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("session_id") is not None:
        return False
    erases = str(item.get("type")).strip().lower() == "erase"
    if erases and ("user_id" in item or "tenant_id" in item):
        # An erasure that names a session, in any way, must not widen to all of the user.
        return with_own_session(item) is not None
    return True


def with_own_session(item: dict[str, Any]) -> dict[str, Any] | None:
    """The item with `session_id`, if it names its session in another way, such as `sessionId`."""
    ids = _ids_in(item)
    if (key := first_named(SESSION_NAMES, ids)) is None:
        return None
    respelled = {_SPELLED_ALIKE[folded(k)]: ids[k] for k in ids if folded(k) in _SPELLED_ALIKE}
    return {**respelled, **item, "session_id": ids[key]}


class SessionNames:
    def __init__(self, default: str) -> None:
        self.default = default
        self._uses: Counter[str] = Counter()
        self._possible_ids: dict[str, object] = {}
        self._doubted = False

    def named(self, conversation: dict[str, Any]) -> dict[str, Any]:
        """The conversation with `session_id`. Only one that it gives itself may repeat."""
        if named := with_own_session(conversation) if lacks_session(conversation) else conversation:
            self._uses[str(named["session_id"])] += 1
            return named
        # Data sets repeat their ids.
        own = _ids_in(conversation).get("id")
        has_own = own is not None and any(map(is_sharegpt, conversation["messages"]))
        name = stem = str(own) if has_own else self.default
        while self._uses[name]:
            self._uses[stem] += 1
            name = f"{stem}-{self._uses[stem]}"
        self._uses[name] += 1
        self._possible_ids.clear()
        return {**conversation, "session_id": name}

    def doubt(self, record: dict[str, Any]) -> str | None:
        """Once in a file: a field that hints that a record is not of the last one's session."""
        metadata = record.get("metadata")
        for key, value in _ids_in(
            record | (metadata if isinstance(metadata, dict) else {})
        ).items():
            if self._doubted or folded(key) not in POSSIBLE_SESSION_NAMES:
                continue
            if self._possible_ids.setdefault(key, value) != value:
                self._doubted = True
                return key
        return None


def _ids_in(item: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in item.items()
        if type(value) in (str, int, float) and str(value).strip()
    }
