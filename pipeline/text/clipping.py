"""Shortens a text to a number of tokens, visibly."""

from pipeline.text.tokens import TokenCounter, count_text_tokens

CLIP_MARK = " […clipped…] "
_MOST_CHARACTERS_PER_TOKEN = 6


def clip(text: str, tokens: int, count: TokenCounter) -> str:
    """Keeps both ends, and more of the last: a pasted text tends to end in the question."""
    if len(text) <= 16 * tokens + 16 and count_text_tokens(text, count) <= tokens:
        return text
    keep = min(len(text) - 1, tokens * _MOST_CHARACTERS_PER_TOKEN)
    while keep > 0:
        head = keep // 3
        clipped = f"{text[:head]}{CLIP_MARK}{text[head - keep :]}"
        cost = count_text_tokens(clipped, count)
        if cost <= tokens:
            return clipped
        keep = min(keep - 1, int(keep * tokens / cost * 0.98))
    return "…"
