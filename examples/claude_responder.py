"""Answers every session with Claude. Needs ANTHROPIC_API_KEY and a running pipeline."""

import asyncio

from anthropic import AsyncAnthropic
from anthropic.types import Message

from pipeline.client import Client, Context


async def main() -> None:
    async with AsyncAnthropic() as claude, Client() as client:

        async def answer(context: Context) -> Message:
            return await claude.messages.create(
                model="claude-haiku-5-5", max_tokens=4096, **context["request"]
            )

        await client.respond(answer)


if __name__ == "__main__":
    asyncio.run(main())
