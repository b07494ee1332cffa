"""Marks text from a conversation as data, in markup that the text cannot close."""

import re

_OWN_TAG = re.compile(r"<(?=[\s/\u00ad\u200b-\u200f\u2060\ufeff]*quoted)", re.IGNORECASE)


def escape(text: str) -> str:
    return _OWN_TAG.sub("&lt;", text) if "<" in text else text


def quote(source: str, text: str) -> str:
    return f'<quoted from="{source}">\n{escape(text)}\n</quoted>'
