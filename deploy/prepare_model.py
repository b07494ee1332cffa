"""Puts the embedding model, converted for the CPU, into the cache that the image ships."""

from pipeline.models.embedder import Embedder
from pipeline.settings import Settings

Embedder(Settings().embedding_model, gpu=False).load()
