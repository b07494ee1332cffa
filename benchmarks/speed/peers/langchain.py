"""History in a Redis list, as LangChain's Redis history keeps it, cut by `trim_messages`."""

import json
from functools import lru_cache

import uvloop
from langchain_core.messages import (
    BaseMessage,
    convert_to_messages,
    message_to_dict,
    messages_from_dict,
    trim_messages,
)
from redis.asyncio import Redis

from benchmarks.speed.peers.consumer import RECEIPT, as_context, consume
from pipeline.settings import Settings
from pipeline.text.tokens import estimate_tokens

_ROLES = {"human": "user", "ai": "assistant"}
# Turnstream counts a turn once, so its peers do too.
_count = lru_cache(maxsize=2**17)(estimate_tokens)


def _tokens(messages: list[BaseMessage]) -> int:
    return sum(_count(message.content) for message in messages)


async def main() -> None:
    settings = Settings()
    redis = Redis.from_url(settings.redis_address)

    async def handle(turns: list[dict], is_history: bool) -> bytes:
        key = f"history:{turns[0]['session_id']}"
        new = convert_to_messages([(turn["role"], turn["content"]) for turn in turns])
        is_due = turns[-1]["role"] == "user" and not is_history
        async with redis.pipeline(transaction=False) as trip:
            trip.rpush(key, *(json.dumps(message_to_dict(message)) for message in new))
            trip.expire(key, settings.redis_ttl_s)
            if is_due:
                trip.lrange(key, 0, -1)
            *_, stored = await trip.execute()
        if not is_due:
            return RECEIPT
        kept = trim_messages(
            messages_from_dict([json.loads(each) for each in stored]),
            max_tokens=settings.budget,
            token_counter=_tokens,
            strategy="last",
            start_on="human",
        )
        return as_context([{"role": _ROLES[each.type], "content": each.content} for each in kept])

    await consume(settings, handle)


if __name__ == "__main__":
    uvloop.run(main())
