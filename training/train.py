"""Trains the speech tagger on one CPU core and writes its weights into the package."""

import argparse
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from importlib.resources import files
from itertools import islice
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import nn

from pipeline.speech.cleaning import tagger
from pipeline.speech.cleaning.cleaner import Cleaner
from pipeline.speech.tokens import tokenize
from training import corpus
from training.disfluencies import Chinese, English, Piece, align

WIDTH = 80
BATCH = 64
UNLABELLED = -1
# Real transcripts have these already, some as noise and some not.
_MAYBE_NOISE = re.compile(r"((\w{1,4})\2+|就是说?|[那这]个|然后|[啊呢呀])")
# Characters that come again a little later, as in 海淀区海淀南路, or doubled, as in 担担面.
_ECHO = re.compile(r"([一-鿿]{2}).{1,5}\1|([一-鿿])\2")


class Network(nn.Module):
    """The same arithmetic as `Tagger.scores`, on padded batches."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self.embeddings = nn.EmbeddingBag(rows, WIDTH, mode="sum")
        nn.init.normal_(self.embeddings.weight, std=0.1)
        self.layers = nn.ModuleList(nn.Linear(3 * WIDTH, WIDTH) for _ in tagger.DILATIONS)
        self.output = nn.Linear(WIDTH, 1)

    def forward(self, rows: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
        mask = present[..., None]
        state = self.embeddings(rows.flatten(0, 1)).unflatten(0, present.shape) * mask
        for step, layer in zip(tagger.DILATIONS, self.layers, strict=True):
            padded = nn.functional.pad(state, (0, 0, step, step))
            taps = torch.cat([padded[:, : -2 * step], state, padded[:, 2 * step :]], dim=-1)
            state = state + layer(taps).relu() * mask
        return self.output(state)[..., 0]


def read_dictionary() -> tuple[dict[str, str], dict[str, int]]:
    """Each word's part of speech and each character pair's cohesion, from jieba's dictionary."""
    tags, counts = {}, defaultdict(Counter)
    for line in files("jieba").joinpath("dict.txt").read_text(encoding="utf-8").splitlines():
        word, count, tags[word] = line.split()
        if not re.search("[ -~]", word):
            kind = next(i for i, tag in enumerate(tagger.PAIR_KINDS) if re.match(tag, tags[word]))
            for index in range(len(word) - 1):
                counts[word[index : index + 2]][kind] += int(count)
    levels, cohesion = tagger.COHESION_LEVELS, {}
    for pair, kinds in sorted(counts.items()):
        if kinds.total() >= 8:
            level = min(levels - 1, int(math.log(kinds.total(), 4)))
            cohesion[pair] = levels * max(kinds, key=kinds.get) + level
    return tags, cohesion


class Examples:
    """An endless, seeded supply of labelled utterances."""

    def __init__(self, folder: Path, tags: dict[str, str], random: Random) -> None:
        self._random = random
        self._texts = {n: corpus.passages(folder, n) for n in corpus.ENGLISH | corpus.CHINESE}
        pairs = corpus.for_training(folder, "speech_en_disflqa")
        self._questions = [pair["clean"] for pair in pairs]
        self._pairs = [*filter(None, (align(pair["spoken"], pair["clean"]) for pair in pairs))]
        lines = Path(__file__).with_name("phrases.txt").read_text(encoding="utf-8").splitlines()
        self._phrases = [line for line in lines if not line.startswith("#")]
        english, chinese = (
            [text for name in names for text in self._texts[name]]
            for names in (corpus.ENGLISH, corpus.CHINESE)
        )
        self._echoes = {
            name: [*filter(_ECHO.search, self._texts[name])] for name in corpus.WRITTEN_CHINESE
        }
        self._english = English(english + self._questions, random)
        self._chinese = Chinese(chinese, tags, random)
        self._vocabulary_text = english + chinese + [p["spoken"] for p in pairs] + self._phrases * 3

    def vocabulary(self) -> list[str]:
        counts = Counter(token.key for text in self._vocabulary_text for token in tokenize(text))
        words = {key for key, n in counts.items() if n >= 2 and not re.search(r"[\d@_.]", key)}
        classes = Counter(tagger.word_class(key) for key in counts)
        return sorted(words | {name for name, n in classes.items() if n >= 20})

    def __iter__(self) -> Iterator[list[Piece]]:
        makers = {
            self._chinese_text: 52,
            self._chinese_echo: 5,
            self._english_text: 20,
            self._question: 7,
            self._pair: 7,
            self._phrase: 9,
        }
        while True:
            [make] = self._random.choices([*makers], [*makers.values()])
            yield self._as_recognised(make())

    def _passage(self, shares: dict[str, float]) -> tuple[str, str]:
        [name] = self._random.choices([*shares], [*shares.values()])
        return name, self._random.choice(self._texts[name])

    def _chinese_text(self) -> list[Piece]:
        name, text = self._passage(corpus.CHINESE)
        if self._random.random() < 0.5:
            clauses = text.split("，")
            start = self._random.randrange(len(clauses))
            text = "，".join(clauses[start : start + 2])
        pieces = self._chinese.corrupt(text, self._random.choice([0, 0, 1, 1, 1, 2, 2]))
        if "vcsum" in name:
            doubtful = {match[1] for match in _MAYBE_NOISE.finditer(text)}
            pieces = [
                (piece, None if not noise and any(piece in d for d in doubtful) else noise)
                for piece, noise in pieces
            ]
        return pieces

    def _chinese_echo(self) -> list[Piece]:
        """Fluent text that looks most like a restart, and is too rare to learn at its own rate."""
        if self._random.random() < 0.3:
            return [(self._chinese.names(), False)]
        text = self._random.choice(self._echoes[self._random.choice(corpus.WRITTEN_CHINESE)])
        echo = self._random.choice([*_ECHO.finditer(text)])
        return [(text[max(0, echo.start() - 12) : echo.end() + 12], False)]

    def _english_text(self) -> list[Piece]:
        _, text = self._passage(corpus.ENGLISH)
        return self._english.corrupt(text, self._random.choice([0, 0, 1, 1, 2]))

    def _question(self) -> list[Piece]:
        first, second = self._random.sample(self._questions, 2)
        if self._random.random() < 0.2:
            return self._english.abandon(first, second)
        return self._english.reword(self._english.corrupt(first, self._random.choice([0, 1, 1])))

    def _pair(self) -> list[Piece]:
        pieces = self._random.choice(self._pairs)
        return self._english.reword(pieces) if self._random.random() < 0.8 else pieces

    def _phrase(self) -> list[Piece]:
        template = self._random.choice(self._phrases)
        line = re.sub("{(.*?)}", lambda found: self._random.choice(found[1].split("|")), template)
        return [(piece, index % 2 == 1) for index, piece in enumerate(re.split(r"[\[\]]", line))]

    def _as_recognised(self, pieces: list[Piece]) -> list[Piece]:
        """Some recognisers write no punctuation or capitals."""
        if self._random.random() < 0.3:
            pieces = [(re.sub("[,.?!，。？！、]", "", text), noise) for text, noise in pieces]
        if self._random.random() < 0.3:
            pieces = [(text.lower(), noise) for text, noise in pieces]
        return pieces


def encode(pieces: list[Piece], features: tagger.Features, random: Random) -> np.ndarray:
    """One line for each token that the rules leave: its embedding rows, then its label."""
    text = "".join(piece for piece, _ in pieces)
    labels = [UNLABELLED if noise is None else noise for piece, noise in pieces for _ in piece]
    tokens, starts, position = tokenize(text), [], 0
    for token in tokens:
        starts.append(text.index(token.text, position))
        position = starts[-1] + len(token.text)
    Cleaner().apply_rules(tokens, features.words)
    live = [
        (token, start) for token, start in zip(tokens, starts, strict=True) if not token.deleted
    ]
    # Hiding words at random teaches the network to manage with unfamiliar ones.
    return np.array(
        [
            (features.unknown(token.key) if random.random() < 0.06 else word, *rest, labels[start])
            for (word, *rest), (token, start) in zip(features.rows(tokens), live, strict=True)
        ],
        dtype=np.int16,
    )


def fit(network: Network, encoded: list[np.ndarray], epochs: int, random: Random) -> None:
    steps = epochs * math.ceil(len(encoded) / BATCH)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, steps, pct_start=0.1)
    for epoch in range(epochs):
        encoded.sort(key=lambda example: len(example) + 3 * random.random())
        batches = [encoded[start : start + BATCH] for start in range(0, len(encoded), BATCH)]
        random.shuffle(batches)
        total = 0.0
        for batch in batches:
            lines = nn.utils.rnn.pad_sequence([*map(torch.from_numpy, batch)], True).long()
            present, labels = lines[..., 0] > 0, lines[..., -1]
            scored = present & (labels != UNLABELLED)
            loss = nn.functional.binary_cross_entropy_with_logits(
                network(lines[..., :-1], present)[scored], labels[scored].float(), reduction="sum"
            ) / (16 * BATCH)
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            optimiser.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1}: loss {total / len(batches):.4f}", flush=True)


def save(path: Path, network: Network, words: list[str], cohesion: dict[str, int]) -> None:
    weights = {
        "embeddings": network.embeddings.weight,
        "kernels": torch.stack(
            [layer.weight.T.reshape(3, WIDTH, WIDTH) for layer in network.layers]
        ),
        "biases": torch.stack([layer.bias for layer in network.layers]),
        "output": torch.cat([network.output.weight[0], network.output.bias]),
    }
    with path.open("wb") as file:
        np.savez_compressed(
            file,
            format=tagger.FORMAT,
            words=np.frombuffer(" ".join(words).encode(), np.uint8),
            pairs=np.frombuffer(" ".join(cohesion).encode(), np.uint8),
            cohesion=np.array([*cohesion.values()], np.uint8),
            **{name: array.detach().half().numpy() for name, array in weights.items()},
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the data sets named in training/corpus.py")
    parser.add_argument("--out", type=Path, default=Path(tagger.__file__).with_suffix(".npz"))
    parser.add_argument("--examples", type=int, default=500_000)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    random = Random(options.seed)
    torch.manual_seed(options.seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    tags, cohesion = read_dictionary()
    examples = Examples(options.folder, tags, random)
    words = examples.vocabulary()
    features = tagger.Features(words, cohesion)
    encoded = [encode(pieces, features, random) for pieces in islice(examples, options.examples)]
    encoded = [example for example in encoded if len(example)]
    print(f"{len(words)} words, {sum(map(len, encoded))} tokens", flush=True)
    network = Network(tagger.FIRST_WORD + 1 + len(words))
    fit(network, encoded, options.epochs, random)
    save(options.out, network, words, cohesion)


if __name__ == "__main__":
    main()
