"""Fits the weights of the topic model: `python -m training.topics FOLDER`. Needs scikit-learn.

It reads no `topic_*` set, so those stay unseen. It learns from:

- MultiWOZ (Budzianowski et al., MIT), its Chinese translation (Apache-2.0) and CrossWOZ (Zhu et
  al., Apache-2.0), labelled here by keyword. The model never sees the keywords.
- LifeBench (Apache-2.0), where each new chat is a new topic.
- tau-bench (Yao et al., MIT), whose long turns mostly stay on one task.
- Model-written help-desk episodes, strung together at random.
"""

import argparse
import json
import random
import re
from collections.abc import Iterator
from pathlib import Path

from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.datasets import Record, load
from benchmarks.topics import RECENT, Turn
from pipeline.session import topics
from pipeline.session.terms import terms
from pipeline.session.topic_cues import cues

# A turn's role, its text, and whether it changes the topic, if that is known.
Labelled = list[tuple[str, str, bool | None]]

DOMAINS = {
    "eat": r"restaurant|food|\beat\b|dine|餐[馆厅]|饭[馆店]|用餐|美食",
    "stay": r"hotel|guest ?house|to stay|lodging|酒店|宾馆|旅馆|住宿|住的",
    "see": r"attraction|museum|college|to go in|to visit|entertainment|景点|博物馆|学院|游玩",
    "train": r"\btrains?\b|火车|列车",
    "taxi": r"taxi|\bcab\b|出租|打车",
    "metro": r"地铁",
}
# A domain that is only a landmark: "near the hotel", "after the meal", 酒店周边有哪些餐馆.
LANDMARK = re.compile(
    r"(?:near|as|from|to|at|leave|by) (?:the|my) \w+|[周附][边近](?:都|还)?有.*|[和及的]周边..[。？，吗]"
    r"|(?:餐馆|酒店|景点)的?[周附][边近]|(?:用餐|游玩)[之以]?后"
)
OPENERS = {
    "en": ["Also, ", "By the way, ", "Thanks. ", "OK. ", "One more thing. ", "Another question: "],
    "zh": ["另外，", "对了，", "好的，", "谢谢。", "还有个问题，", "顺便问一下，"],
}
RETURNS = {"en": ["Back to what I asked earlier. "], "zh": ["回到刚才的事，"]}
# A missed change costs little, but the rarer class needs a lower bar than even odds.
THRESHOLD_LOGIT = -0.6


def by_keyword(conversation: Record) -> Labelled:
    labelled: Labelled = []
    current: set[str] = set()
    for turn in conversation["turns"]:
        change = None
        if turn["role"] == "user":
            text = LANDMARK.sub("", turn["content"].lower())
            named = {name for name, words in DOMAINS.items() if re.search(words, text)}
            named = named & {"taxi", "metro"} or named
            change = bool(current and named and named.isdisjoint(current))
            if change or not current:
                current = named
        labelled.append((turn["role"], turn["content"], change))
    return labelled


def by_chat(conversation: Record) -> Labelled:
    turns = conversation["turns"][:100]
    chats = [turn["id"].partition(":")[0] for turn in turns]
    return [
        (turn["role"], turn["content"], chat != before)
        for turn, chat, before in zip(turns, chats, chats[:1] + chats, strict=False)
    ]


def one_task(conversation: Record) -> Labelled:
    def label(text: str) -> bool | None:
        return None if cues(text) & {"adds", "moves_on"} else False

    return [(t["role"], t["content"], label(t["content"])) for t in conversation["turns"]]


def strung_episodes(count: int) -> Iterator[Labelled]:
    chance = random.Random(0)
    lines = Path(__file__).with_name("topic_episodes.txt").read_text("utf-8").splitlines()
    for index in range(count):
        language = "zh" if index % 2 else "en"
        own = [line for line in lines if line[0] != "#" and line.isascii() == (language == "en")]
        labelled: Labelled = []
        for episode in chance.sample(own, 3):
            first, *rest = episode.split(" | ")
            if labelled and chance.random() < 0.4:
                first = chance.choice(OPENERS[language] + RETURNS[language]) + first
            labelled.append(("user", first, bool(labelled)))
            labelled += [("user" if i % 2 else "assistant", t, False) for i, t in enumerate(rest)]
        yield labelled


def examples(labelled: Labelled) -> Iterator[tuple[dict[str, float], bool]]:
    history: list[Turn] = []
    topic = 0
    for role, text, change in labelled:
        turn = Turn(role, text, terms(text), topic)
        if role == "user" and change is not None:
            if found := topics.features(turn, history[-RECENT:]):
                yield found, change
            topic += change
        history.append(turn._replace(topic=topic))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits the weights of the topic model.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    sources = [
        (map(by_keyword, load(folder, "service_en_multiwoz")), 1.0),
        (map(by_keyword, load(folder, "service_zh_multiwoz")), 1.0),
        (map(by_keyword, load(folder, "service_zh_crosswoz")), 1.0),
        (map(by_chat, load(folder, "recall_zh_lifebench")), 0.3),
        (map(one_task, load(folder, "service_en_tau_retail")), 0.5),
        (map(one_task, load(folder, "tools_en_tau_airline")), 0.5),
        (strung_episodes(400), 0.3),
    ]
    rows = [
        (found, change, weight)
        for conversations, weight in sources
        for labelled in conversations
        for found, change in examples(labelled)
    ]
    found, changes, importance = zip(*rows, strict=True)
    vectorizer = DictVectorizer(sparse=False)
    model = LogisticRegression(C=0.5, fit_intercept=False, max_iter=1000)
    model.fit(vectorizer.fit_transform(found), changes, sample_weight=importance)
    weights = dict(zip(vectorizer.feature_names_, model.coef_[0].tolist(), strict=True))
    weights["bias"] -= THRESHOLD_LOGIT
    rounded = {name: round(weight, 2) for name, weight in weights.items()}
    target = Path(topics.__file__).with_name("topic_weights.json")
    target.write_text(json.dumps(rounded, indent=2) + "\n")
    print(f"Fitted {len(rounded)} weights to {len(rows)} turns, {sum(changes)} of them changes.")


if __name__ == "__main__":
    main()
