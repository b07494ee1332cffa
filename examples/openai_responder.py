"""Answers through any Chat Completions API: `python examples/openai_responder.py MODEL`.

Needs the `openai` package, OPENAI_API_KEY (and OPENAI_BASE_URL for another provider), and a
pipeline that runs with `--format openai`.
"""

import argparse
import asyncio

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion

from pipeline.client import Client, Context


async def main(model: str) -> None:
    async with AsyncOpenAI() as provider, Client() as client:

        async def answer(context: Context) -> ChatCompletion:
            return await provider.chat.completions.create(model=model, **context["request"])

        await client.respond(answer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    asyncio.run(main(parser.parse_args().model))
