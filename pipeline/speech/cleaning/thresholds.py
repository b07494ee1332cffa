"""How high the tagger must score a span for it to go. See `training/speech_thresholds.py`."""

import json
from collections.abc import Mapping
from importlib.resources import files
from typing import Self

from pipeline.speech.cleaning.shapes import Shape


class Thresholds:
    """Spans are sought among tokens that score over `suspect`, and grow by those over `likely`.

    `needed` is the mean score at which a span of each shape goes.
    """

    def __init__(self, suspect: float, likely: float, needed: Mapping[Shape, float]) -> None:
        self.suspect = suspect
        self.likely = likely
        self.needed = needed
        self.least_needed = min(needed.values())

    def accepts(self, shape: Shape, score: float) -> bool:
        return score >= self.needed[shape]

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        needed = {shape: stored["needed"][shape.name] for shape in Shape}
        return cls(stored["suspect"], stored["likely"], needed)

    def to_json(self) -> str:
        needed = {shape.name: score for shape, score in self.needed.items()}
        stored = {"suspect": self.suspect, "likely": self.likely, "needed": needed}
        return json.dumps(stored, indent=2) + "\n"


FILE = files(__package__).joinpath("thresholds.json")
SHIPPED = Thresholds.from_json(FILE.read_text())
