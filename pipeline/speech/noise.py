"""Tells speech that says something from listening noises and from a recogniser's inventions."""

import re

from pipeline.speech.tokens import TAG

# Whisper's own threshold for calling a window silent, and exp(-1), its bound on `avg_logprob`.
_LIKELY_SILENT = 0.6
_UNSURE = 0.37
# A caller is so unlikely to say a video's sign-off that a hint of silence is enough.
_HINT_OF_SILENCE = 0.06

# Patterns are matched against lower-case text without spaces or punctuation.
_CREDITS = re.compile(
    r"(?:subtitles?|subtitled|captions?|captioning|transcri(?:bed|ption))by.{0,40}"
    r"|.{0,12}amaraorg.{0,12}|(?:中文)?字幕(?:由|by|志愿者|志願者|制作|製作|提供).{0,24}"
    r"|.{0,24}(?:明镜与点点|明鏡與點點).{0,8}|.{0,8}独播剧场.{0,40}"
)
_SIGN_OFF = re.compile(
    r"(?:(?:thanks|thankyou)(?:all|guys|somuch|verymuch)?forwatching(?:this|the|my)?(?:video)?"
    r"|(?:please|dontforgetto|remembertoo?)?(?:like|share|comment){1,3}(?:and)?subscribe"
    r"|(?:please|dontforgetto)?subscribeto(?:my|our|the)channel|pleasesubscribe"
    r"|(?:ill|well)?seeyou(?:all|guys)?inthenext(?:video|one|episode)"
    r"|(?:谢谢|謝謝|感谢|感謝|多谢)(?:大家|您|你|各位)?的?(?:观看|觀看|收看)"
    r"|(?:请|請|欢迎|歡迎|记得|記得)?(?:不吝)?(?:点赞|點贊|點讚)(?:订阅|訂閱|关注|關注|转发|轉發|打赏){1,4}"
    r"|(?:请|請|欢迎|歡迎)(?:订阅|訂閱)(?:我们的|我們的|我的|本)(?:频道|頻道)"
    r"|(?:我们|我們)?下(?:期|集|个视频|個影片)再?[见見]"
    # Whisper guesses a language for silence too.
    r"|ご視聴(?:いただき)?ありがとうございま(?:した|す)|시청해주셔서감사합니다)"
    r"(?:and|bye|formore(?:videos)?){0,3}"
)
# What silence is most often heard as, and what callers also really say.
_STOCK_PHRASE = re.compile(
    r"(?:you|thankyou(?:verymuch)?|thanks|(?:good)?bye|(?:ill|well)?seeyou(?:nexttime|soon)"
    r"|(?:谢谢|謝謝)(?:大家)?|(?:我们|我們)?下次再?[见見]){1,8}"
)
_LONGEST_INVENTION = 400

_LISTENING = re.compile(
    r"[嗯恩唔哦噢喔啊呃额]+哼*|m+h+m+|h+m+|mm+|uh+huh|u+h+|u+m+|a+h+a?|o+h+|mhmm?"
)
_NOT_A_LETTER = re.compile(r"[\W_]+")
_UH_HUH = re.compile(r"\buh[ -]huh\b")
_UH_UH = re.compile(r"\b(?:uh-uh|mm-mm|hm-mm)\b")


def hallucination(text: str, no_speech_prob: float | None, confidence: float | None) -> str | None:
    """The reason to drop a segment as invented from silence, or None to keep it.

    The less a caller would say the words, the less acoustic evidence it takes. With no evidence
    at all, only subtitle credits go. A confidence of 0.0 means unknown.
    """
    silence = no_speech_prob or 0.0
    unsure = bool(confidence) and confidence is not None and confidence < _UNSURE
    if silence >= _LIKELY_SILENT and unsure:
        return "low confidence in likely silence"
    if len(text) > _LONGEST_INVENTION:
        return None
    letters = _NOT_A_LETTER.sub("", TAG.sub("", text).lower())
    if _CREDITS.fullmatch(letters) and (no_speech_prob is None or silence >= _HINT_OF_SILENCE):
        return "subtitle credit"
    rest, sign_offs = _SIGN_OFF.subn("", letters)
    only_signs_off = sign_offs and (not rest or _STOCK_PHRASE.fullmatch(rest))
    if only_signs_off and (silence >= _HINT_OF_SILENCE or unsure):
        return "video sign-off in possible silence"
    if _STOCK_PHRASE.fullmatch(letters) and silence >= _LIKELY_SILENT:
        return "stock phrase in likely silence"
    return None


def is_listening_noise(text: str) -> bool:
    """Whether the text is only sounds such as 嗯 or "mm-hmm". "Uh-uh" is a no, so it is not."""
    lowered = TAG.sub(" ", text).lower()
    if _UH_UH.search(lowered):
        return False
    sounds = _NOT_A_LETTER.sub(" ", _UH_HUH.sub("uhhuh", lowered)).split()
    return bool(sounds) and all(_LISTENING.fullmatch(sound) for sound in sounds)


_SENTENCE_END = re.compile(r"[。！!？?\n]|\.(?=\s|$)")
_ENDS_WITH_QUESTION_MARK = re.compile(r"[?？][\W_]*$")
_ENGLISH_QUESTION = re.compile(
    r"(?:^|[,;:—–] ?)(?:(?:and|so|but|or|now|then|ok|okay|alright|great|sorry) ){0,3}"
    r"(?:(?:do|does|did|is|are|was|were|can|could|shall|should|will|would|may|have|has|am)"
    r"(?:n't)? (?:i|you|we|it|that|this|there|they|he|she|your|everything|anything)\b"
    r"|(?:what|which|when|where|who|why|how)(?:'s\b|(?: \w+){0,2}? "
    r"(?:about|else|do|does|did|can|could|shall|should|will|would|may)\b(?: (?:i|you|we)\b|$)"
    r"| (?:is|are|was|about)\b)"
    r"|anything else\b)"
    r"|, ?(?:right|correct|ok|okay|yes or no)$"
    r"|\b(?:please (?:confirm|say|answer|tell me)|say yes\b|let me know (?:whether|which))"
)
_CHINESE_QUESTION = re.compile(
    r"(?:[吗嗎么麼]|[对是好行]吧|[了过]没有?|可否)$|是否|能否|请问|請問|请(?:您)?(?:确认|回答|告诉我)"
    r"|([要是对好行能可需想会用])不\1|有没有|还是.{1,16}呢$|(?:什么|哪[个里儿天种些位]|多少|怎么样|几[点位个号]).{0,6}$"
)
_CHINESE_STATEMENT = re.compile(
    r"(?:无论|不管|不论|如果|如有|若|没有?什么|我.{0,6}(?:查|看|核实|确认))"
)
_TAIL = 300
# Bytes of UTF-8, which count Chinese and English about alike.
_SHORT_REMARK = 60


def asks_question(text: str) -> bool:
    """Whether a bot's turn ends by asking something, so that a bare 嗯 after it is an answer.

    One short remark may follow, as in "Shall I cancel it? It is free."
    """
    tail = text[-_TAIL:].lower().replace("’", "'")
    if _ENDS_WITH_QUESTION_MARK.search(tail):
        return True
    sentences = [part.strip() for part in _SENTENCE_END.split(tail) if _NOT_A_LETTER.sub("", part)]
    if not sentences:
        return False
    last = sentences[-1]
    before_last = tail[: tail.rindex(last)]
    if len(last.encode()) <= _SHORT_REMARK and _ENDS_WITH_QUESTION_MARK.search(before_last):
        return True
    if _ENGLISH_QUESTION.search(last):
        return True
    clause = re.split("[，,；;]", last.rstrip("，,；;"))[-1]
    if clause.endswith(("吗", "嗎")):
        return True
    return bool(_CHINESE_QUESTION.search(clause)) and not _CHINESE_STATEMENT.search(clause)
