"""Makes fluent text disfluent. An example is a list of pieces, each marked as noise or not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import pairwise
from random import Random

import jieba

from pipeline.speech.tokens import tokenize, word_set

# None marks text whose label is unknown, which the loss ignores.
Piece = tuple[str, bool | None]

_CUES = (
    *("no", "no wait", "I mean", "I mean", "sorry", "sorry, I mean", "no, sorry", "or rather"),
    *("wait no", "I meant", "oh no", "no no", "actually no", "no, actually", "scratch that"),
    *("no, make that", "wait", "oops I mean", "uh no", "um sorry", "excuse me"),
    *("no", "no", "or", "or uh", "rather", "instead", "or better yet", "no um", "actually"),
)
_ALTERNATIVES = [
    words.split()
    for words in (
        "monday tuesday wednesday thursday friday saturday sunday",
        "january february march april june july august september october november december",
        "north south east west",
        "red blue green black white",
        "small medium large",
        "cheap expensive moderate",
        "hotel restaurant train taxi flight guesthouse",
        "book cancel change",
        "address postcode email price name",
    )
]
_OPENS_PHRASE = word_set("the a an my your to from in on at for with")
_INTENSIFIERS = word_set("really so super totally very completely just way")
_CHINESE_CUES = ("不对", "不对", "哦不", "啊不对", "哦不对", "说错了", "我是说", "不是")
_CHINESE_FILLERS = {"那个": 6, "这个": 2, "就是": 6, "就是说": 1, "那啥": 0.2, "怎么说呢": 0.2}
_KINDS_OF_PLACE = (
    *("市", "区", "县", "镇", "村", "路", "南路", "大街", "小区"),
    *("广场", "公园", "景区", "大厦", "酒店", "饭店", "医院", "分店", "站"),
)
_BEFORE_PLACE = ("", "地址是", "我在", "送到", "它在", "我想去", "推荐", "附近有", "帮我查一下")
_AFTER_PLACE = ("", "。", "附近", "对面。", "都可以。", "怎么走？", "的电话是多少？", "12号")
_CONNECTIVES = word_set("所以 但是 因为 而且 后来 最后 还有 其实 结果 反正 如果")


def _noise(*parts: str) -> list[Piece]:
    return [("".join(parts), True)]


def _insert(words: list[str], noise: dict[int, list[Piece]]) -> list[Piece]:
    return [piece for i, word in enumerate(words) for piece in (*noise.get(i, ()), (word, False))]


class English:
    def __init__(self, texts: Iterable[str], random: Random) -> None:
        self._random = random
        counts: Counter[str] = Counter()
        # A slip is a word that was seen after the same word as the right one.
        self._followers: dict[str, list[str]] = defaultdict(list)
        for text in texts:
            keys = [token.key for token in tokenize(text)]
            counts.update(keys)
            for key, after in pairwise(keys):
                if after.isalpha():
                    self._followers[key].append(after)
        self._content = {key for key, _ in counts.most_common()[150:] if key.isalpha()}
        self._content -= {key for cue in _CUES for key in cue.lower().split()}
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for key in sorted(self._content):
            self._by_ending[key[-2:]].append(key)

    def reword(self, pieces: list[Piece]) -> list[Piece]:
        """The same example about something else, so that a few real ones are not learnt by rote."""
        swaps: dict[str, str] = {}

        def swap(found: re.Match[str]) -> str:
            key = found[0].lower()
            if key not in self._content or len(key) < 4:
                return found[0]
            if key not in swaps:
                swaps[key] = self._random.choice(self._by_ending[key[-2:]])
            return swaps[key].title() if found[0].istitle() else swaps[key]

        return [(re.sub("[A-Za-z]+", swap, text), noise) for text, noise in pieces]

    def abandon(self, first: str, second: str) -> list[Piece]:
        """The speaker breaks off one question and asks another."""
        words = first.rstrip(" ?").split()
        said = " ".join(words[: self._random.choice([1, 2, 2, 3, 3, 4, 5, 6, 8])])
        cue = self._random.choice([*_CUES, "uh", "um", "er"])
        comma = self._random.choice([" ", " ", ", "])
        return [*_noise(said, comma, cue, comma), (second[0].lower() + second[1:], False)]

    def corrupt(self, text: str, count: int) -> list[Piece]:
        tokens = tokenize(text)
        words, keys = [t.text + t.gap for t in tokens], [t.key for t in tokens]
        makers = [self._repeat, self._restart, self._correction, self._filler, self._hesitation]
        noise = {}
        for make in self._random.choices(makers, [3, 1.5, 3, 2, 2], k=count if words else 0):
            at, pieces = make(words, keys)
            noise[at] = pieces
        return _insert(words, noise)

    def _anywhere(self, words: list[str]) -> int:
        return 0 if self._random.random() < 0.25 else self._random.randrange(len(words))

    def _pause(self) -> str:
        return self._random.choice([" ", " ", " ", ", ", ", ", "... ", ", uh, ", " um ", "- "])

    def _attempt(self, words: list[str], at: int, length: int) -> str:
        said = "".join(words[at : at + length]).rstrip(" ,.?!")
        return "" if re.search("[,.?!]", said) else said

    def _repeat(self, words: list[str], keys: list[str]) -> tuple[int, list[Piece]]:
        at = self._anywhere(words)
        said = self._attempt(words, at, self._random.choice([1, 1, 1, 2, 2, 3, 4, 5]))
        # A doubled long word is as likely emphasis or a name as a stutter.
        emphatic = " " not in said and (len(said) > 6 or keys[at] in _INTENSIFIERS)
        if not said or emphatic or said.lower() in ("no", "that", "had", "bye"):
            return at, []
        return at, _noise((said + self._pause()) * self._random.choice([1, 1, 1, 1, 2, 3]))

    def _restart(self, words: list[str], keys: list[str]) -> tuple[int, list[Piece]]:
        openings = [i for i in range(len(words)) if not i or words[i - 1][-2:-1] in ",.?"]
        at = self._random.choice(openings)
        length = self._random.randint(1, 4)
        said = self._attempt(words, at, length)
        if not said or at + length >= len(words):
            return at, []
        if self._random.random() < 0.3 and len(keys[at + length]) > 3:
            return at, _noise(said, " ", keys[at + length][: self._random.randint(2, 3)], " ")
        return at, _noise(said, " ", self._slip(keys, at + length), self._pause())

    def _slip(self, keys: list[str], at: int) -> str:
        alternatives = next((group for group in _ALTERNATIVES if keys[at] in group), None)
        return self._random.choice(alternatives or self._followers.get(keys[at - 1]) or ["the"])

    def _correction(self, words: list[str], keys: list[str]) -> tuple[int, list[Piece]]:
        typed = [i for i, key in enumerate(keys) if any(key in group for group in _ALTERNATIVES)]
        nouns = [
            i
            for i in range(1, len(keys))
            if keys[i - 1] in _OPENS_PHRASE or keys[i] in self._content
        ]
        if not typed and not nouns:
            return 0, []
        wrong = self._random.choice(typed * 3 + nouns)
        slip = self._slip(keys, wrong)
        if wrong not in typed and self._random.random() < 0.3:
            slip += " " + self._random.choice(self._followers.get(slip) or ["one"])
        slip = slip.title() if words[wrong].istitle() else slip
        at = wrong
        while at and keys[at - 1] in _OPENS_PHRASE and self._random.random() < 0.6:
            at -= 1
        at = 0 if wrong < 6 and self._random.random() < 0.2 else at
        tail = self._attempt(words, wrong + 1, self._random.choice([0, 0, 0, 1]))
        tail = f" {tail}" if tail and words[wrong].rstrip().isalpha() else ""
        comma = self._random.choice([" ", ", ", ", "])
        cue = self._random.choice(_CUES)
        return at, _noise(
            *words[at:wrong], slip, tail, comma, cue, self._random.choice([comma, " "])
        )

    def _filler(self, words: list[str], keys: list[str]) -> tuple[int, list[Piece]]:
        filler = self._random.choice(["like", "like", "you know", "you know", "I mean"])
        stressed = [i for i in range(1, len(keys)) if keys[i] in _INTENSIFIERS]
        if stressed and filler == "like" and keys[stressed[0] - 1] in ("is", "was", "it's", "i'm"):
            return stressed[0], _noise("like ")
        at = self._anywhere(words)
        if at and words[at - 1].rstrip()[-1].isalnum():
            words[at - 1] = words[at - 1].rstrip() + ", "
        return at, _noise(filler, ", ")

    def _hesitation(self, words: list[str], keys: list[str]) -> tuple[int, list[Piece]]:
        return self._anywhere(words), _noise(self._random.choice(["um ", "uh ", "um, ", "uh, "]))


class Chinese:
    def __init__(self, texts: Iterable[str], tags: dict[str, str], random: Random) -> None:
        self._random = random
        self._tags = tags
        self._followers: dict[str, list[str]] = defaultdict(list)
        self._by_initial: dict[str, list[str]] = defaultdict(list)
        # Real words that look like stutters, such as 娃娃菜 and 一心一意.
        self._echoing = [word for word in tags if len(set(word)) < len(word) < 7]
        self._names = [word for word, tag in tags.items() if tag in ("ns", "nz") and len(word) < 5]
        self._doubled: Counter[str] = Counter()
        for text in texts:
            self._doubled.update(re.findall(r"(.)\1", text))
            words = segment(text)
            for word, after in pairwise(words):
                if after in tags:
                    self._followers[word].append(after)
                    self._by_initial[after[0]].append(after)

    def corrupt(self, text: str, count: int) -> list[Piece]:
        words = [part for word in segment(text) for part in self._lookalike(word)]
        starts = [i for i, word in enumerate(words) if word in self._tags and self._can_open(word)]
        weights = [self._pull(words, at) for at in starts]
        makers = {
            self._repeat: 5,
            self._stutter: 3,
            self._restart: 2.5,
            self._insertion: 1.6,
            self._filler: 3.6,
            self._particle: 0.6,
            self._hesitation: 1.2,
            self._correction: 0.4,
        }
        noise = {}
        for make in self._random.choices([*makers], [*makers.values()], k=count if starts else 0):
            [at] = self._random.choices(starts, weights)
            noise[at] = make(words, at)
        return _insert(words, noise)

    def names(self) -> str:
        """A fluent sentence in which two names share a part."""
        choose = self._random.choice
        name, other = choose(self._names), choose(self._names)
        first, second = self._random.sample(_KINDS_OF_PLACE, 2)
        shapes = (
            f"{choose(['', other])}{name}{first}{name}{second}",
            f"{name}{first}{choose('、，和')}{name}{second}",
            f"{name}{first}{choose('、，和')}{other}{first}",
            f"{other[0] * 2}{choose(['', name])}{first}",
        )
        return choose(_BEFORE_PLACE) + choose(shapes) + choose(_AFTER_PLACE)

    def _lookalike(self, word: str) -> list[str]:
        """Now and then, fluent wording that resembles noise."""
        chance, tag = self._random.random(), self._tags.get(word, "x")
        if word == "是" and chance < 0.2:
            return ["就是"]
        if word == "，" and chance < 0.04:
            return [word, "然后"]
        if tag[0] != "n" or len(word) < 2 or chance > 0.09:
            return [word]
        if chance < 0.04:
            return [self._random.choice(["那个", "这个"]), word]
        if chance < 0.06:
            return [self._random.choice(self._echoing)]
        # 火车车次, 退货退款
        other = self._random.choice(self._by_initial.get(self._random.choice(word)) or [word])
        is_noun = self._tags[other][0] == "n" and len(other) > 1
        return [word, other] if is_noun and word not in other and other not in word else [word]

    def _can_open(self, word: str) -> bool:
        return not self._tags[word].startswith(("u", "y", "e", "k"))

    def _pull(self, words: list[str], at: int) -> float:
        """Speakers stumble most at the start of a clause, and on pronouns and connectives."""
        opens_clause = not at or words[at - 1] not in self._tags
        return 1 + opens_clause + 1.5 * (self._tags[words[at]][0] in "rcp")

    def _pause(self) -> str:
        return self._random.choices(
            ["", "，", "嗯", "呃", "就是", "那个", "啊"], [40, 4, 3, 3, 1, 1, 1]
        )[0]

    def _attempt(self, words: list[str], at: int, length: int) -> str:
        return re.split(r"\W", "".join(words[at : at + length]))[0]

    def _repeat(self, words: list[str], at: int) -> list[Piece]:
        said = self._attempt(words, at, self._random.choice([1, 1, 1, 1, 2, 2, 3, 4]))
        if len(said) > 2 and self._random.random() < 0.2:
            said = said[:-1]
        return self._again(said, words[at])

    def _stutter(self, words: list[str], at: int) -> list[Piece]:
        return self._again(words[at][0], words[at])

    def _again(self, said: str, word: str) -> list[Piece]:
        # 看看 and 慢慢 are fluent.
        is_word = self._tags.get(word * 2, "x")[0] in "nvdaz" and self._doubled[word] >= 4
        if said == word and word not in "那这" and is_word:
            return []
        return _noise((said + self._pause()) * self._random.choices([1, 2, 3], [12, 2, 0.4])[0])

    def _restart(self, words: list[str], at: int) -> list[Piece]:
        """The speaker goes one wrong word further, then starts again."""
        length = self._random.choice([0, 1, 1, 1, 2, 2, 3])
        if not length:
            slip = self._random.choice(self._by_initial.get(words[at][0]) or [words[at]])
            return _noise(slip, self._pause()) if len(slip) > 1 and len(words[at]) > 1 else []
        said = self._attempt(words, at, length)
        last = words[min(at + length, len(words)) - 1]
        slip = self._random.choice(self._followers.get(last) or ["就"])
        return _noise(said, slip[: self._random.choice([1, 2])], self._pause())

    def _insertion(self, words: list[str], at: int) -> list[Piece]:
        """The speaker starts again to put in a word that was skipped."""
        kept = self._random.choice([0, 1, 1, 2])
        resumes = at + kept + self._random.choice([1, 1, 2])
        after = self._attempt(words, resumes, self._random.choice([1, 1, 2]))
        said = self._attempt(words, at, resumes - at)
        if not after or said != "".join(words[at:resumes]) or len(after) + kept < 2:
            return []
        return _noise(*words[at : at + kept], after, self._pause())

    def _filler(self, words: list[str], at: int) -> list[Piece]:
        opens_clause = not at or words[at - 1] not in self._tags
        [filler] = self._random.choices([*_CHINESE_FILLERS], [*_CHINESE_FILLERS.values()])
        if words[at] in _CONNECTIVES and self._random.random() < 0.6:
            return _noise("然后")
        if opens_clause and self._random.random() < 0.4:
            return _noise(filler, "，")
        # There these are real words: 那个订单, 问题就是这个.
        if filler in ("那个", "这个") and self._tags[words[at]][0] in "nvabm":
            return []
        if filler == "就是" and not opens_clause and self._tags[words[at]][0] in "nrm":
            return []
        return _noise(filler)

    def _particle(self, words: list[str], at: int) -> list[Piece]:
        if not at or words[at - 1] not in self._tags:
            return _noise(self._random.choice("啊诶哎唉哦额"))
        return _noise(self._random.choice("啊啊啊诶哎唉哦"))

    def _hesitation(self, words: list[str], at: int) -> list[Piece]:
        return _noise(self._random.choice(["嗯", "呃", "嗯，", "呃，"]))

    def _correction(self, words: list[str], at: int) -> list[Piece]:
        said = self._attempt(words, at, self._random.choice([1, 1, 2]))
        slip = self._random.choice(self._followers.get(words[at]) or ["这个"])
        comma = self._random.choice(["，", "，", ""])
        return _noise(said, slip, comma, self._random.choice(_CHINESE_CUES), comma)


@cache
def segment(text: str) -> tuple[str, ...]:
    return tuple(jieba.cut(text, HMM=False))


def align(spoken: str, clean: str) -> list[Piece] | None:
    """Labels a spoken sentence by its clean form, or None if deletion cannot reach that."""
    wanted = [token.key for token in tokenize(clean)]
    pieces: list[Piece] = []
    # From the right: of two attempts, the speaker means the second.
    for token in reversed(tokenize(spoken)):
        kept = wanted[-1:] == [token.key]
        if kept:
            wanted.pop()
        pieces.append((token.text + token.gap, not kept))
    return None if wanted else pieces[::-1]
