"""Send turns to Turnstream, and answer its contexts. Only the names in `__all__` are public."""

from pipeline.client.client import Client
from pipeline.client.context import Context
from pipeline.errors import SetupError
from pipeline.records.errors import InvalidRecord
from pipeline.speech.vendors import SpeechAdapter

__all__ = ["Client", "Context", "InvalidRecord", "SetupError", "SpeechAdapter"]
