"""How much of the prompts a prefix cache could serve, from Mooncake's block ids."""

import math

from intake.numbers import problem

BLOCK_TOKENS = 512
MAX_BLOCKS = 1_000_000


class PrefixCounter:
    """A cache of unlimited size: a prompt reuses its leading blocks that were seen before.

    To bound memory, counting stops after `MAX_BLOCKS` different blocks.
    """

    def __init__(self) -> None:
        self._seen: set[object] = set()
        self.requests = self.tokens = self.reused_tokens = 0

    @property
    def is_full(self) -> bool:
        return len(self._seen) >= MAX_BLOCKS

    def add(self, hash_ids: object, input_tokens: int) -> None:
        """Count one prompt. Its ids are a list, or in a table the text of one."""
        if self.is_full:
            return
        if isinstance(hash_ids, str):
            hash_ids = hash_ids.strip("[] ").replace(",", " ").replace(";", " ").split()
        if not isinstance(hash_ids, list) or not set(map(type, hash_ids)) <= {int, float, str}:
            raise problem("hash_ids", hash_ids, "is not a list of ids.")
        blocks = len(hash_ids)
        known = next((n for n, block in enumerate(hash_ids) if block not in self._seen), blocks)
        self._seen.update(hash_ids)
        self.requests += 1
        self.tokens += input_tokens
        if known:
            self.reused_tokens += min(known * _block_tokens(input_tokens, blocks), input_tokens)


def _block_tokens(input_tokens: int, blocks: int) -> int:
    """Mooncake's 512 where the counts agree with it; converted traces have other sizes."""
    if blocks in (input_tokens // BLOCK_TOKENS, math.ceil(input_tokens / BLOCK_TOKENS)):
        return BLOCK_TOKENS
    return math.ceil(input_tokens / blocks)
