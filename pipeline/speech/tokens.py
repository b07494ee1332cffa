"""Splits speech into English words and Chinese characters."""

import re

TAG = re.compile(r"<\|[^|<>]{1,32}\|>")
