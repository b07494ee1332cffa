"""What other tools call a record's fields and roles."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_CONVERSATION_WORDS = "conversation conv convo dialogue dialog thread chat session 会话 对话"
_ID_WORDS = ("id", "uuid", "key", "number", "no", "编号")
_NOT_A_LETTER = re.compile(r"[\W_]+")

# The likeliest first.
SESSION_NAMES = (
    *(word + end for end in _ID_WORDS for word in _CONVERSATION_WORDS.split()),
    *("conversation", "thread", "session", "会话"),
)
# These tell conversations apart in some files, and are a detail of one conversation in others.
POSSIBLE_SESSION_NAMES = frozenset(
    word + end
    for word in ("ticket", "case", "room", "channel", "interaction", "contact", "group", "工单")
    for end in (*_ID_WORDS, "")
).union(SESSION_NAMES, _CONVERSATION_WORDS.split())
ROLES = {
    **dict.fromkeys(("customer", "client", "visitor", "caller", "用户", "客户", "访客"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "bot", "agent"), "assistant"),
    **dict.fromkeys(("助手", "客服", "机器人"), "assistant"),
    "human": "user",
    "系统": "system",
}


@lru_cache(maxsize=1024)
def folded(name: str) -> str:
    """`sessionId`, `Session ID` and `session_id` are one name."""
    return _NOT_A_LETTER.sub("", unicodedata.normalize("NFKC", name)).lower()


def first_named(wanted: Iterable[str], names: Iterable[str]) -> str | None:
    """The one of `names` that spells the earliest of `wanted`."""
    spellings = {folded(name): name for name in names}
    return next((spellings[name] for name in wanted if name in spellings), None)
