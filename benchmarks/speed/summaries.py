"""Stands in for Claude: summaries of the size asked for, after a set delay, at almost no cost."""

import json
import re

from devtools.anthropic_server import AnthropicServer, Reply, plain_reply, text

_SIZE = re.compile(r"about (\d+) (?:words|Chinese characters)")
_UNIT = re.compile(r"[一-鿿]|[^\s一-鿿]+")


class SummaryServer(AnthropicServer):
    def __init__(self) -> None:
        super().__init__(default=self._reply)
        self.delay_s = 0.0
        self.written = 0

    def _reply(self, request: dict) -> Reply | str:
        self.requests.clear()
        document = json.loads(request["messages"][0]["content"])
        if "previous_summary" not in document:
            return plain_reply(request)
        self.written += 1
        size = int(_SIZE.search(str(request["system"]))[1])
        said = [turn["text"] for turn in document["turns"]]
        return text(excerpt(document["previous_summary"], said, size)).after(self.delay_s)


def excerpt(previous: str, said: list[str], size: int) -> str:
    """Every third turn, as far back as `size` words or Chinese characters reach."""
    lines = [*previous.splitlines(), *said[::3]]
    while len(lines) > 1 and len(_UNIT.findall("\n".join(lines))) > size:
        del lines[0]
    return "\n".join(lines) or "Nothing yet."
