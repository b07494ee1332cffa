"""All that the core is told about its deployment."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from pipeline.records.inbound import Format, Strategy


@dataclass(frozen=True, kw_only=True, slots=True)
class EngineConfig:
    """The fields that are also settings are described there."""

    count: Callable[[str], int]
    clean: Callable[[str], str]
    tokenizer: str
    budget: int
    strategy: Strategy
    format: Format
    system: str
    max_rounds: int
    keep_rounds: int
    pin_patterns: tuple[re.Pattern[str], ...]
    recall_turns: int
    uses_vectors: bool
    keeps_memory: bool
    pause_ms: int
    interim_timeout_ms: int
    tool_timeout_s: float
    job_timeout_s: float
    idle_s: float
