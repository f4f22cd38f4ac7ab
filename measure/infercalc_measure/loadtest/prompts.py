"""Prompts of a chosen length in the server's own tokens, with no tokenizer at hand."""

import random
from dataclasses import dataclass

UNIQUE_WORDS = 8

_COMMON = """
    time year people way day man thing woman life child world school state family student group
    country problem hand part place case week company system program question work government
    number night point home water room mother area money story fact month lot right study book
    eye job word business issue side kind head house service friend father power hour game line
    end member law car city name team minute idea body back parent face level office door health
    person art war history party result change morning reason girl moment air teacher force food
    good new first last long great little own other old big high small large next early young
    few public bad same able open green white black red blue light dark short strong clear free
    make know take see come think look want give use find tell ask seem feel try leave call
    the of and to in is for on with as by at from that this but not or an all one two three
"""
WORDS = tuple(_COMMON.split())
"""So common that, after a space, each is one token in nearly every vocabulary."""


@dataclass(frozen=True)
class Ruler:
    """A prompt's tokens as a line in its words. The overhead is the chat template and the like."""

    tokens_per_word: float = 1.0
    overhead: float = 0.0

    @classmethod
    def through(cls, short: tuple[int, int], long: tuple[int, int]) -> "Ruler":
        """The line through two (words, tokens) that the server counted."""
        slope = max((long[1] - short[1]) / (long[0] - short[0]), 0.25)
        return cls(slope, short[1] - slope * short[0])

    def words(self, tokens: int) -> int:
        return max(1, round((tokens - self.overhead) / self.tokens_per_word))


def prompt(words: int, seed: int) -> str:
    """The opening words ignore the seed, so that not even a rerun meets a cached prefix."""
    opening = random.SystemRandom().choices(WORDS, k=min(words, UNIQUE_WORDS))
    rest = random.Random(seed).choices(WORDS, k=words - len(opening))
    return "".join(f" {word}" for word in (*opening, *rest))
