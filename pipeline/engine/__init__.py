"""Turnstream inside your own event loop. Only the names in `__all__` are public."""

from pipeline.engine.embedded import Engine
from pipeline.errors import InvalidRecord, SetupError, StoreError, TurnstreamError
from pipeline.memory.listing import UserMemory
from pipeline.records.outbound import Context
from pipeline.speech.vendors.adapter import SpeechAdapter

__all__ = [
    "Context",
    "Engine",
    "InvalidRecord",
    "SetupError",
    "SpeechAdapter",
    "StoreError",
    "TurnstreamError",
    "UserMemory",
]
