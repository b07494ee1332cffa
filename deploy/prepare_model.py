"""Puts the embedding model, converted for the CPU, into the cache that the image ships."""

from pipeline.models.embedder import embedder_for
from pipeline.settings import Settings

if embedder := embedder_for(Settings()):
    embedder.load()
