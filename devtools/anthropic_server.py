"""The Messages API on loopback, for the real SDK: it enforces the rules and plays a script.

    with AnthropicServer([rate_limited(), empty(), text("Hello")]) as server:
        subprocess.run(command, env={**os.environ, **server.env})

Each valid request takes the next scripted reply. After the script, `default(request)` answers, with
a `Reply` or a string. A request that breaks a rule gets a 400, and its reason joins `rejections`.
Thinking is signed with the history before it, and must come back while its tool loop is open.
"""

import json
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from devtools.provider_rules import (
    check_anthropic,
    check_fields,
    check_thinking_is_back,
    require,
    signature,
)

API_KEY = "loopback-test-key"

_REQUIRED = {"model": str, "max_tokens": int, "messages": list}
_OPTIONAL = {
    "system": str | list,
    "stream": bool,
    "stop_sequences": list,
    "tools": list,
    "service_tier": str,
    **dict.fromkeys(
        ("cache_control", "metadata", "output_config", "thinking", "tool_choice"), dict
    ),
}
_UNSUPPORTED_IN_SCHEMAS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems"),
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


@dataclass(frozen=True)
class Reply:
    """`delay_s=None` waits until the server is released or stops. `usage` overrides the counts."""

    content: list = field(default_factory=list)
    stop_reason: str = "end_turn"
    status: int = 200
    message: str = ""
    headers: dict = field(default_factory=dict)
    delay_s: float | None = 0
    usage: dict = field(default_factory=dict)

    def after(self, seconds):
        return replace(self, delay_s=seconds)


def text(words, **usage):
    return Reply([{"type": "text", "text": words}], usage=usage)


def thinking(thought, answer):
    """`answer` is words or a `Reply`. The thought is signed when it is sent."""
    reply = text(answer) if isinstance(answer, str) else answer
    return replace(reply, content=[{"type": "thinking", "thinking": thought}, *reply.content])


def tool_use(name, arguments, call_id="toolu_01"):
    block = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
    return Reply([block], "tool_use")


def empty():
    return Reply([])


def truncated(words="The customer wants to"):
    return replace(text(words), stop_reason="max_tokens")


def refusal(words="I cannot help with that."):
    return replace(text(words), stop_reason="refusal")


def error(status, message="Something went wrong upstream."):
    return Reply(status=status, message=message)


def rate_limited(retry_after=0):
    return replace(error(429, "Rate limit exceeded."), headers={"retry-after": str(retry_after)})


def overloaded():
    return error(529, "Overloaded.")


def hang(words="A late reply."):
    return text(words).after(None)


def plain_reply(request):
    """Fixed words, or the smallest value that fits the request's schema."""
    output_format = request.get("output_config", {}).get("format")
    return json.dumps(_smallest(output_format["schema"])) if output_format else "A reply."


def _smallest(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {key: _smallest(value) for key, value in schema["properties"].items()}
    values = {"array": [], "string": "A reply.", "boolean": False, "integer": 0, "number": 0}
    return values.get(schema.get("type"))


def check_request(request):
    for sampling in ("temperature", "top_p", "top_k"):
        require(sampling not in request, sampling, "is not supported in this API version")
    check_fields(request, "request", _REQUIRED, _OPTIONAL)
    require(request["model"], "model", "must not be empty")
    require(1 <= request["max_tokens"] <= 64_000, "max_tokens", "must be from 1 to 64000")
    tools = request.get("tools") or []
    for tool in tools:
        require({"name", "input_schema"} <= set(tool), "tools", "need a name and an input_schema")
    check_anthropic(
        {key: request[key] for key in ("system", "messages", "cache_control") if key in request},
        other_markers=sum("cache_control" in tool for tool in tools),
    )
    config = request.get("output_config") or {}
    check_fields(config, "output_config", {}, {"format": dict, "effort": str})
    if output_format := config.get("format"):
        check_fields(output_format, "output_config.format", {"type": str, "schema": dict}, {})
        require(output_format["type"] == "json_schema", "output_config.format", "unknown type")
        _check_schema(output_format["schema"], output_format["schema"])


def _check_schema(schema, root, inside=("#",)):
    unsupported = _UNSUPPORTED_IN_SCHEMAS & set(schema)
    require(not unsupported, "schema", f"{sorted(unsupported)} is not supported")
    require(schema.get("minItems", 0) <= 1, "schema", "minItems above 1 is not supported")
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        require(closed, "schema", "objects need additionalProperties: false")
    if reference := schema.get("$ref"):
        require(reference not in inside, "schema", "recursion is not supported")
        target = root.get("$defs", {}).get(reference.removeprefix("#/$defs/"))
        require(target, "schema", f"{reference} is not defined")
        _check_schema(target, root, (*inside, reference))
    children = [*schema.get("properties", {}).values(), schema.get("items")]
    for child in filter(None, [*children, *schema.get("anyOf", []), *schema.get("allOf", [])]):
        _check_schema(child, root, inside)


class AnthropicServer:
    """`requests` holds the body of each valid request, and `most_at_once` the peak in flight."""

    def __init__(self, script=(), default=plain_reply):
        self.script = deque(script)
        self.default = default
        self.requests = []
        self.rejections = []
        self.most_at_once = 0
        self._in_flight = 0
        self._calls_after_thinking = set()
        self._lock = threading.Lock()
        self._released = threading.Event()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.api = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = {"ANTHROPIC_API_KEY": API_KEY, "ANTHROPIC_BASE_URL": self.url}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release()
        self._http.shutdown()
        self._http.server_close()

    def play(self, *replies):
        self.script.extend(replies)

    def release(self):
        """End every delay and hang, now and from now on."""
        self._released.set()

    def answer(self, path, headers, body):
        request = {}
        if path.partition("?")[0] != "/v1/messages":
            return request, error(404, "Not found.")
        if headers["authorization"] != f"Bearer {API_KEY}" and headers["x-api-key"] != API_KEY:
            return request, error(401, "Invalid API key.")
        try:
            require(headers["anthropic-version"], "anthropic-version", "header is required")
            request = json.loads(body)
            check_request(request)
            check_thinking_is_back(request, self._calls_after_thinking)
        except (AssertionError, ValueError) as reason:
            self.rejections.append(str(reason))
            return request, error(400, str(reason))
        with self._lock:
            self.requests.append(request)
            reply = self.script.popleft() if self.script else None
            self._in_flight += 1
            self.most_at_once = max(self.most_at_once, self._in_flight)
        reply = self.default(request) if reply is None else reply
        reply = text(reply) if isinstance(reply, str) else reply
        self._released.wait(reply.delay_s)
        with self._lock:
            self._in_flight -= 1
        return request, self._signed(request, reply)

    def _signed(self, request, reply):
        if not reply.content or reply.content[0]["type"] != "thinking":
            return reply
        thought, *rest = reply.content
        self._calls_after_thinking.update(block["id"] for block in rest if "id" in block)
        signed = {"signature": signature(request, thought["thinking"]), **thought}
        return replace(reply, content=[signed, *rest])


def _tokens(value):
    return 1 + len(json.dumps(value, ensure_ascii=False).encode()) // 4


def _message(request, reply):
    usage = {
        "input_tokens": _tokens([request.get("system"), request["messages"]]),
        "output_tokens": _tokens(reply.content),
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
    }
    return {
        "id": "msg_loopback",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": reply.content,
        "stop_reason": reply.stop_reason,
        "stop_sequence": None,
        "usage": usage | reply.usage,
    }


def _events(message):
    """A message as the server-sent events of a streamed reply."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        is_text = block["type"] == "text"
        start = block | {"text": ""} if is_text else block
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for at in range(0, len(block["text"]) if is_text else 0, 16):
            delta = {"type": "text_delta", "text": block["text"][at : at + 16]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": message["usage"]}
    yield {"type": "message_stop"}


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"] or 0))
        request, reply = self.server.api.answer(self.path, self.headers, body)
        content_type = "application/json"
        if reply.status != 200:
            detail = {"type": _ERROR_TYPES.get(reply.status, "api_error"), "message": reply.message}
            payload = json.dumps({"type": "error", "error": detail})
        elif request.get("stream"):
            content_type = "text/event-stream"
            events = _events(_message(request, reply))
            payload = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events)
        else:
            payload = json.dumps(_message(request, reply))
        headers = {"content-type": content_type, "content-length": len(payload), **reply.headers}
        with suppress(ConnectionError):  # The client may have given up.
            self.send_response(reply.status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(payload.encode())

    def log_message(self, *_):
        pass
