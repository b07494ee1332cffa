"""Liveness, readiness and metrics. A worker answers for the siblings that were started with it."""

import asyncio
from collections.abc import Callable, Iterator, Sequence

import aiohttp
import prometheus_client
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, REGISTRY, Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from pipeline.settings import Settings
from pipeline.web.access import credentials
from pipeline.web.replies import json_reply

_SIBLING_TIMEOUT = aiohttp.ClientTimeout(total=3)

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


class Health:
    def __init__(
        self, settings: Settings, role: str, ready: Callable[[], bool], siblings: dict[str, int]
    ) -> None:
        """`siblings` are the loopback ports of the other roles."""
        self._settings, self._role, self._ready, self._siblings = settings, role, ready, siblings

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self._liveness),
            web.get("/readyz", self._readiness),
            web.get("/metrics", self._metrics),
        ]

    async def _liveness(self, request: web.Request) -> web.Response:
        return json_reply({"alive": True})

    async def _readiness(self, request: web.Request) -> web.Response:
        answers = await self._ask_siblings("/readyz")
        roles = {self._role: self._ready()} | {name: bool(text) for name, text in answers.items()}
        if all(roles.values()):
            return json_reply({"ready": True, "roles": roles})
        return json_reply({"ready": False, "roles": roles, "error": "A role is not ready."}, 503)

    async def _metrics(self, request: web.Request) -> web.Response:
        answers = await self._ask_siblings("/metrics")
        page = generate_latest(_Merged(list(answers.values())) if answers else REGISTRY)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _ask_siblings(self, path: str) -> dict[str, str]:
        """One that is down, or not ready, answers with nothing."""

        async def ask(http: aiohttp.ClientSession, port: int) -> str:
            try:
                async with http.get(f"http://127.0.0.1:{port}{path}") as response:
                    return await response.text() if response.ok else ""
            except (aiohttp.ClientError, TimeoutError):
                return ""

        headers = credentials(self._settings)
        async with aiohttp.ClientSession(headers=headers, timeout=_SIBLING_TIMEOUT) as http:
            answers = await asyncio.gather(*(ask(http, port) for port in self._siblings.values()))
        return dict(zip(self._siblings, answers, strict=True))


class _Merged:
    """Ours and the siblings' as one set. Only one role moves each series, so sums are exact."""

    def __init__(self, pages: Sequence[str]) -> None:
        self._pages = [generate_latest(REGISTRY).decode(), *pages]

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        sums: dict[tuple[str, str, tuple[tuple[str, str], ...]], float] = {}
        for page in self._pages:
            for family in text_string_to_metric_families(page):
                if not family.name.startswith("turnstream_"):
                    continue
                families[family.name] = Metric(family.name, family.documentation, family.type)
                for sample in family.samples:
                    series = family.name, sample.name, tuple(sample.labels.items())
                    sums[series] = sums.get(series, 0) + sample.value
        for (family_name, name, labels), value in sums.items():
            families[family_name].add_sample(name, dict(labels), value)
        yield from families.values()
