"""Scores earlier turns by the last-layer attention that a question's tokens give them."""

import threading
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.models.hub import loading
from pipeline.text.terms import terms

# Attention's cost grows with the square of this, and many models read no further.
_WINDOW = 512
# A decoder parks spare attention on its first token, which must not belong to a turn.
_HEADING = "Conversation:\n"
_CUE = "Question: "
_CHARACTERS_A_TOKEN = 16


class AttentionRanker:
    """Takes a Hugging Face encoder or decoder. Synchronous, and safe to call from many threads."""

    def __init__(self, model: str) -> None:
        self.name = model
        self._lock = threading.RLock()
        self._tokenizer: Any = None
        self._model: Any = None
        self._window = _WINDOW

    def load(self) -> None:
        """Get the model ready, or raise `SetupError`."""
        with self._lock:
            if self._model is not None:
                return
            with loading("attention", self.name):
                import torch
                from transformers import AutoModel, AutoTokenizer

                self._tokenizer = AutoTokenizer.from_pretrained(self.name)
                # The fused attention kernels never compute the weights.
                model = AutoModel.from_pretrained(
                    self.name, attn_implementation="eager", dtype=torch.float32
                )
            positions = getattr(model.config, "max_position_embeddings", _WINDOW)
            self._window = min(_WINDOW, positions, self._tokenizer.model_max_length)
            reader = model.get_encoder() if model.config.is_encoder_decoder else model
            self._model = reader.to("cuda" if torch.cuda.is_available() else "cpu")

    def scores(self, question: str, candidates: Sequence[str]) -> list[float]:
        """A score for each candidate, comparable within this call: higher gets more attention."""
        with self._lock:
            self.load()
            question, question_tokens = self._clip(question, self._window // 8, keep_end=True)
            turns = [self._clip(candidate, self._window // 4) for candidate in candidates]
            room = self._window - question_tokens - len(_HEADING + _CUE)
            return [
                float(score)
                for group in _groups(turns, room)
                for score in self._read(group, question)
            ]

    def _clip(self, text: str, tokens: int, *, keep_end: bool = False) -> tuple[str, int]:
        """At most that many tokens of the text, on one line, and how many they are."""
        characters = tokens * _CHARACTERS_A_TOKEN
        text = " ".join((text[-characters:] if keep_end else text[:characters]).split())
        encoding = self._tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
        spans = encoding["offset_mapping"]
        if len(spans) <= tokens:
            return text, len(spans)
        return (text[spans[-tokens][0] :] if keep_end else text[: spans[tokens][0]]), tokens

    def _read(self, turns: list[str], question: str) -> NDArray[np.float64]:
        import torch

        history = _HEADING + "".join(f"{turn}\n" for turn in turns)
        prompt = _CUE + question
        inputs = self._tokenizer(
            history,
            prompt,
            truncation="only_first",
            max_length=self._window,
            return_offsets_mapping=True,
            return_tensors="pt",
        )
        spans = inputs.pop("offset_mapping")[0].tolist()
        ends = list(accumulate((len(turn) + 1 for turn in turns), initial=len(_HEADING)))
        asking, idle, keys, owners = [], [], [], []
        for token, side in enumerate(inputs.sequence_ids()):
            start, end = spans[token]
            if side == 1 and end > len(_CUE) and terms(prompt[start:end]):
                asking.append(token)
            elif side == 1:
                idle.append(token)
            # Special tokens, punctuation and stop words soak up attention whatever is asked.
            elif side == 0 and end > len(_HEADING) and terms(history[start:end]):
                keys.append(token)
                owners.append(bisect_left(ends, end) - 1)
        if not asking or not keys:
            return np.zeros(len(turns))
        with torch.inference_mode():
            output = self._model(**inputs.to(self._model.device), output_attentions=True)
        attention = output.attentions[-1][0].mean(dim=0).cpu().numpy()[:, keys]
        # As multiples of the average token's attention, windows of any length compare.
        shares = attention / np.maximum(attention.mean(axis=1, keepdims=True), 1e-12)
        # What the question's empty words attend to is the model's habit, such as nearness.
        pull = shares[asking].mean(axis=0) / (shares[idle].mean(axis=0) + 1e-3)
        # A sum favours long turns and a mean short ones. The root lies between.
        lengths = np.maximum(np.bincount(owners, minlength=len(turns)), 1)
        return np.asarray(np.bincount(owners, pull, len(turns)) / np.sqrt(lengths))


def _groups(turns: list[tuple[str, int]], room: int) -> Iterator[list[str]]:
    """Runs of turns that fit the window, of about equal size: a turn alone would have no rival."""
    left = sum(tokens + 2 for _, tokens in turns)
    group: list[str] = []
    used = 0
    for text, tokens in turns:
        fair_share = left / -(-left // room)
        if group and (used + tokens + 2 > room or used >= fair_share):
            yield group
            group, used, left = [], 0, left - used
        group.append(text)
        used += tokens + 2
    if group:
        yield group
