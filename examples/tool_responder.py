"""Answers with Claude and a tool. Needs ANTHROPIC_API_KEY and a running pipeline.

There is no loop here. A call and its results are sent as turns, the results fall due like any
other turn, and the handler is called again, so a crash between the steps loses nothing.
"""

import asyncio
from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import ToolParam, ToolUseBlock

from pipeline.client import Client, Context

ORDERS = {"QX-70418": "Out for delivery on Friday morning."}
ORDER_STATUS: ToolParam = {
    "name": "order_status",
    "description": "Find out where an order is.",
    "input_schema": {
        "type": "object",
        "properties": {"order": {"type": "string"}},
        "required": ["order"],
    },
}


def run(call: ToolUseBlock) -> dict[str, Any]:
    """A crash can repeat a call, so a tool that changes something must be safe to run twice."""
    status = ORDERS.get(str(call.input.get("order")))
    return {
        "type": "tool_result",
        "tool_use_id": call.id,
        "content": status or "There is no such order.",
        "is_error": status is None,
    }


async def main() -> None:
    async with AsyncAnthropic() as claude, Client() as client:

        async def answer(context: Context) -> object:
            response = await claude.messages.create(
                model="claude-haiku-5-5",
                max_tokens=4096,
                tools=[ORDER_STATUS],
                **context["request"],
            )
            results = [run(block) for block in response.content if block.type == "tool_use"]
            return [response, {"role": "user", "content": results}] if results else response

        await client.respond(answer)


if __name__ == "__main__":
    asyncio.run(main())
