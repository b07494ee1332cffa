"""What each strategy lets the model see, beside its peers, at equal budgets.

    python -m benchmarks.quality FOLDER [--chart docs/quality.svg]

A conversation goes through `replay`, and then each of its questions is previewed. A turn counts as
present if the request holds its text verbatim.
"""

import argparse
import asyncio
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks.peers import Peers
from benchmarks.replaying import TOKENIZER, record_of, texts_of
from devtools.datasets import Record, load_all
from pipeline.engine.replay import Replay
from pipeline.models.embedder import Embedder
from pipeline.models.tokenizer import token_counter
from pipeline.settings import Settings

# From a conversation's turns, its questions and a budget, to the text shown for each question.
Method = Callable[[list[Record], list[str], int], Iterator[str]]
Scores = dict[str, dict[str, list[float]]]

OURS = {
    "hybrid": {},
    "hybrid, lexical only": {"recall_deadline_ms": 0},
    "summary": {"strategy": "summary"},
    "budget": {"strategy": "budget"},
    "window": {"strategy": "window"},
}
# These sets cite whole chats, so one turn of the evidence is a hit.
CITES_CHATS = ("recall_zh_lifebench",)


def replayed(
    settings: Record, embedder: Embedder, turns: list[Record], questions: list[str], budget: int
) -> Iterator[str]:
    chosen = Settings(budget=budget, tokenizer=TOKENIZER, **settings)
    return iter(asyncio.run(_previews(chosen, embedder, turns, questions)))


async def _previews(
    settings: Settings, embedder: Embedder, turns: list[Record], questions: list[str]
) -> list[str]:
    shown = []
    async with Replay(settings, embedder) as replay:
        for turn in turns:
            await replay.feed(record_of("s", turn))
        for question in questions:
            preview = {"type": "preview", "session_id": "s", "role": "user", "content": question}
            (context,) = await replay.feed(json.dumps(preview).encode())
            assert context["tokens"] <= settings.budget
            shown.append("\n".join(texts_of(context["request"])))
    return shown


def methods(embedder: Embedder, attention_model: str) -> dict[str, Method]:
    ours = OURS | ({"attention": {"attention_model": attention_model}} if attention_model else {})
    peers = Peers(token_counter(TOKENIZER), embedder)
    return {
        **{name: partial(replayed, settings, embedder) for name, settings in ours.items()},
        "vector top-k": peers.vector_top_k,
        "LlamaIndex Memory": peers.llamaindex,
        "LangChain trim_messages": peers.langchain,
        "full history": peers.full_history,
    }


def score(method: Method, name: str, conversations: list[Record], budget: int) -> float:
    """The mean, over questions, of the share of evidence present."""
    combine = max if name in CITES_CHATS else mean
    shares = []
    for conversation in conversations:
        text_of = {turn["id"]: turn["content"].strip() for turn in conversation["turns"]}
        asked = answerable(conversation)
        shown = method(conversation["turns"], [each["question"] for each in asked], budget)
        for question, text in zip(asked, shown, strict=True):
            shares.append(combine(int(text_of[turn] in text) for turn in question["evidence"]))
    return mean(shares)


def answerable(conversation: Record) -> list[Record]:
    return [each for each in conversation["questions"] if each["category"] != "adversarial"]


def draw(scores: Scores, budgets: list[int], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, len(scores), sharey=True, squeeze=False)[0]
    for panel, (name, rows) in zip(panels, scores.items(), strict=True):
        for place, budget in enumerate(budgets):
            bars = panel.barh(
                [row + 0.8 * (place + 0.5) / len(budgets) - 0.4 for row in range(len(rows))],
                [100 * values[place] for values in rows.values()],
                height=0.8 / len(budgets),
                color="#1f5fa8",
                alpha=(place + 1) / len(budgets),
                label=f"{budget:,} tokens",
            )
            panel.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
        panel.set(title=name, xlabel="Evidence present, %", xlim=(0, 108))
        panel.set_yticks(range(len(rows)), list(rows))
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    panels[0].legend(loc="center right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "quality"}):
        figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", default="recall_*")
    parser.add_argument("--budgets", type=int, nargs="+", default=[2000, 4000])
    parser.add_argument("--methods", nargs="+", help="rows to measure, by name")
    parser.add_argument("--limit", type=int, help="conversations to take, evenly, from each set")
    parser.add_argument("--attention-model", default="", help="adds the row `attention`")
    parser.add_argument("--chart", type=Path)
    args = parser.parse_args()

    known = methods(Embedder(Settings().embedding_model, cache_size=200_000), args.attention_model)
    if unknown := set(args.methods or ()) - known.keys():
        parser.error(f"no method is called {unknown.pop()!r}: choose from {list(known)}")
    scores: Scores = {}
    for name, whole in load_all(args.folder, args.sets).items():
        conversations = whole[:: -(-len(whole) // (args.limit or len(whole)))]
        questions = sum(len(answerable(each)) for each in conversations)
        print(f"\n{name}: {len(conversations)} conversations, {questions} questions\n")
        print("| Method |", *(f"{budget:,} tokens |" for budget in args.budgets))
        print("|---" * (1 + len(args.budgets)) + "|")
        for method in args.methods or known:
            row = [score(known[method], name, conversations, budget) for budget in args.budgets]
            scores.setdefault(name, {})[method] = row
            print(f"| {method} |", *(f"{share:.1%} |" for share in row), flush=True)
    if args.chart:
        draw(scores, args.budgets, args.chart)


if __name__ == "__main__":
    main()
