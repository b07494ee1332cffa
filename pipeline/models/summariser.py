"""Summaries and user memory: by Claude if there is a key and the API answers, else by TextRank."""

import asyncio
import logging
import time
from typing import Any

import msgspec

from pipeline.models import prompts
from pipeline.models.claude import Answer, Claude, ClaudeError, CoolingDownError, has_key
from pipeline.models.embedder import Embedder
from pipeline.models.sentences import clip
from pipeline.models.textrank import textrank
from pipeline.records.jobs import Line, Memory, MemoryJob, SummaryJob, SummaryResult
from pipeline.settings import Settings

log = logging.getLogger(__name__)

# Thinking counts against `max_tokens`, and only what is used is billed.
_THINKING_TOKENS = 4000
_LONGEST_ENTRY = 80


class Summariser:
    def __init__(self, settings: Settings, embedder: Embedder) -> None:
        self._embedder = embedder
        self._claude: Claude | None = None
        if has_key():
            self._claude = Claude(
                settings.summary_model,
                concurrency=settings.summary_concurrency,
                deadline_s=settings.summary_deadline_s,
            )

    async def summarise(self, job: SummaryJob) -> SummaryResult:
        """The text is empty if nothing worth keeping has been said yet."""
        started = time.monotonic()
        answer = await self._ask(job)
        if self._claude and answer:
            author, text = self._claude.model, _bounded(answer.text, 2 * job.size)
        else:
            author, text = "textrank", await self._extract(job.previous, job.lines, job.size)
        return SummaryResult(
            session_id=job.session_id,
            revision=job.revision,
            through=job.through,
            text=text,
            author=author,
            seconds=time.monotonic() - started,
            input_tokens=answer.input_tokens if answer else 0,
            output_tokens=answer.output_tokens if answer else 0,
        )

    async def remember(self, job: MemoryJob) -> Memory:
        if answer := await self._ask(job):
            try:
                return _checked(msgspec.json.decode(answer.text, type=Memory), job.known)
            except msgspec.DecodeError:
                log.warning("Claude's answer did not fit its schema, so TextRank steps in.")
        summary = await self._extract(job.summary, job.lines, prompts.MEMORY_SUMMARY_SIZE)
        return Memory(facts=list(job.pins), summary=summary)

    async def close(self) -> None:
        if self._claude:
            await self._claude.close()

    async def _ask(self, job: SummaryJob | MemoryJob) -> Answer | None:
        if self._claude is None:
            return None
        schema: dict[str, Any] | None
        if isinstance(job, SummaryJob):
            prompt, tokens, schema = prompts.summary_prompt(job), 3 * job.size, None
        else:
            prompt, tokens, schema = prompts.memory_prompt(job), 2000, prompts.MEMORY_SCHEMA
        try:
            return await self._claude.ask(
                *prompt, max_tokens=_THINKING_TOKENS + tokens, schema=schema
            )
        except CoolingDownError:
            return None
        except ClaudeError as error:
            log.warning("Claude failed (%s), so TextRank steps in.", error)
            return None

    async def _extract(self, previous: str, lines: list[Line], size: int) -> str:
        return await asyncio.to_thread(textrank, previous, lines, size, self._embedder.embed)


def _bounded(summary: str, size: int) -> str:
    """Cut a summary that ran far over its size, at the end of a line if it has several."""
    start = clip(summary, size)
    return summary if start == summary else start.rsplit("\n", 1)[0]


def _checked(memory: Memory, known: Memory) -> Memory:
    """A schema cannot bound a list or a string, or say that `obsolete` must quote `known`."""

    def entries(texts: list[str]) -> list[str]:
        tidy = (clip(" ".join(text.split()), _LONGEST_ENTRY) for text in texts)
        return list(dict.fromkeys(filter(None, tidy)))[: prompts.MEMORY_ENTRIES]

    preferences, facts, tasks = map(entries, (memory.preferences, memory.facts, memory.tasks))
    obsolete = set(memory.obsolete) - {*preferences, *facts, *tasks}
    return Memory(
        preferences=preferences,
        facts=facts,
        tasks=tasks,
        summary=_bounded(memory.summary.strip(), 2 * prompts.MEMORY_SUMMARY_SIZE),
        obsolete=[
            old for old in (*known.preferences, *known.facts, *known.tasks) if old in obsolete
        ],
    )
