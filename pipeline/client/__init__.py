"""Send turns to Turnstream, and answer its contexts. Only the names in `__all__` are public."""

from pipeline.client.client import Client
from pipeline.errors import InvalidRecord, SetupError, StoreError, TurnstreamError
from pipeline.records.outbound import Context
from pipeline.speech.vendors.adapter import SpeechAdapter

__all__ = [
    "Client",
    "Context",
    "InvalidRecord",
    "SetupError",
    "SpeechAdapter",
    "StoreError",
    "TurnstreamError",
]
