"""Decides whether speech is Chinese or English, since "um" is a word in German and Portuguese."""

import re
from collections.abc import Container
from enum import Enum, auto

from pipeline.speech.cleaning.rules import is_hesitation
from pipeline.speech.tokens import Token, word_set

_KANA_OR_HANGUL = re.compile("[\u3041-\u30fa\uff66-\uff9d\uac00-\ud7a3]")
# Frequent in German, Dutch, Nordic and Romance speech, and rare in English.
_FOREIGN = word_set(
    """aber auch auf bin bitte das dem den der dich ein eine einen es geht halb ich ihr ist ja mich
    mit nein nicht sie sind uhr und uns wir zu zum acht neun zehn eins zwei drei vier sechs sieben
    com da de dois duas ela ele em eu foi isso mais meu minha na nao os para por que quero sim tem
    tenho uma el los las una con est et je les nous pas une vous il che di een het ik niet zijn
    det jeg og ikke"""
)


class Language(Enum):
    SUPPORTED = auto()
    # Too few familiar words to tell, as in a bare name.
    UNSURE = auto()
    OTHER = auto()


def identify(tokens: list[Token], english: Container[str]) -> Language:
    familiar = unfamiliar = foreign = names = han = 0
    for index, token in enumerate(tokens):
        if token.is_han:
            han += 1
        elif _KANA_OR_HANGUL.search(token.key):
            return Language.OTHER
        elif token.locked and token.key not in english:
            continue
        elif token.key in _FOREIGN or not token.key.isascii():
            foreign += token.key[0].isalpha()
        elif is_hesitation(token.key):
            continue
        elif token.key in english:
            familiar += token.key[0].isalpha()
        elif index and token.text.istitle():
            names += 1
        else:
            unfamiliar += 1
    if han + familiar > unfamiliar + 2 * foreign or not unfamiliar + foreign + names:
        return Language.SUPPORTED
    return Language.OTHER if foreign and foreign * 3 > han + familiar else Language.UNSURE
