"""Fits the weights of the topic model: `python -m training.topics FOLDER`.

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

from devtools.datasets import Record, load
from devtools.topics import RECENT, Turn
from pipeline.text.terms import terms
from pipeline.topics import detector
from pipeline.topics.cues import cues

# A turn's role, its text, and whether it changes the topic, if that is known.
Labelled = list[tuple[str, str, bool | None]]

DOMAIN = re.compile(
    r"""(?P<eat>restaurant|food|\beat\b|\bdine|dinner|lunch|\btable|餐[馆厅]|菜馆|用餐|吃)
    |(?P<stay>hotel|guest\ ?house|to\ stay|lodging|\brooms?\b|nights|酒店|宾馆|旅馆|住)
    |(?P<see>attraction|museum|college|places?\ to\ (?:go|visit)|entertain|theat|\bpool|club
        |\bparks?\b|architecture|boat|cinema|to\ do\b|sports|concert
        |景点|博物馆|学院|玩|剧院|夜店|游泳|建筑|娱乐|参观)
    |(?P<train>\btrains?\b|火车|列车)|(?P<taxi>taxi|\bcab\b|出租|打车)|(?P<metro>地铁)""",
    re.VERBOSE,
)
# A domain that is only a landmark: "near the hotel", "after the meal", "what is around it".
LANDMARK = re.compile(
    r"(?:near|as|from|to|at|leave|by) (?:the|my) \w+|train station"
    r"|(?:周边|附近|周围)(?![^，。]*(?:里|中|找|推荐))[^，。？?]*|(?:餐馆|酒店|景点)的?(?=周边|附近)"
    r"|[吃玩]完|(?:用餐|游玩)(?:结束|[之以]?后)"
)
MARKER = re.compile(r"\b(?:also|too|as well)\b ?", re.IGNORECASE)
OPENERS = {
    "en": [
        "Also, ",
        "By the way, ",
        "Thanks. ",
        "That sounds good. ",
        "No thanks. ",
        "Great, now ",
        "One more thing. ",
        "Another question: ",
    ],
    "zh": ["另外，", "对了，", "好的，", "谢谢。", "还有个问题，", "顺便问一下，"],
}
RETURNS = {"en": ["Back to what I asked earlier. "], "zh": ["回到刚才的事，"]}
# Changes are the rarer class, so the best F1 lies below even odds.
THRESHOLD_LOGIT = -0.6
# Below 1, this holds each language's weights close to the shared ones.
OWN_SCALE = 0.5


def by_keyword(conversation: Record) -> Labelled:
    labelled: Labelled = []
    current = None
    for turn in conversation["turns"]:
        change = None
        if turn["role"] == "user":
            text = LANDMARK.sub("", turn["content"].lower())
            named = [match.lastgroup for match in DOMAIN.finditer(text)]
            domain = next((name for name in named if name in ("taxi", "metro")), None)
            domain = domain or (named[-1] if named else None)
            if domain and current:
                change = domain != current
            elif not domain and cues(text) >= {"wants", "seeks"}:
                current = None  # A search by name: the keywords cannot tell what for.
            elif not domain:
                change = False
            current = domain or current
        labelled.append((turn["role"], turn["content"], change))
    return labelled


def without_markers(labelled: Labelled) -> Labelled:
    """MultiWOZ's users nearly always announce a change with "also". Others often do not."""
    return [(role, MARKER.sub("", text), change) for role, text, change in labelled]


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
            if found := detector.features(turn, history[-RECENT:]):
                # A weight is a part that both languages share plus a part that is one's own.
                prefix = detector.language(text)
                own = {f"{prefix} {name}": OWN_SCALE * value for name, value in found.items()}
                yield found | own, change
            topic += change
        history.append(turn._replace(topic=topic))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits the weights of the topic model.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    multiwoz = list(map(by_keyword, load(folder, "service_en_multiwoz")))
    sources = [
        (multiwoz, 1.0),
        (map(without_markers, multiwoz), 1.0),
        (map(by_keyword, load(folder, "service_zh_multiwoz")), 1.0),
        (map(by_keyword, load(folder, "service_zh_crosswoz")), 1.0),
        (map(by_chat, load(folder, "recall_zh_lifebench")), 1.0),
        (map(one_task, load(folder, "service_en_tau_retail")), 0.5),
        (map(one_task, load(folder, "tools_en_tau_airline")), 0.5),
        (strung_episodes(600), 0.3),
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
    rounded = {
        language: {
            name: round(weight + OWN_SCALE * weights.get(f"{language} {name}", 0), 2)
            for name, weight in weights.items()
            if " " not in name
        }
        for language in ("en", "zh")
    }
    target = Path(detector.__file__).with_name("weights.json")
    target.write_text(json.dumps(rounded, indent=2) + "\n")
    print(f"Fitted to {len(rows)} turns, {sum(changes)} of them changes.")


if __name__ == "__main__":
    main()
