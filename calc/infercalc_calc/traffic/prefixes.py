"""The tree of a log's prompts, from Mooncake's block ids.

A branch is a run of tokens that grows at its end, as a conversation does. A prompt is a path: the
first so many tokens of each of a few branches.
"""

import math
from array import array
from collections import Counter
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infercalc_calc.arrays import Index
from infercalc_intake.numbers import problem

BLOCK_TOKENS = 512
MAX_BLOCKS = 500_000


class Paths(NamedTuple):
    """The parts of some prompts, in the order of the requests and from each one's start."""

    request: Index
    branch: Index
    tokens: Index

    def of(self, requests: NDArray[np.signedinteger[Any]]) -> "Paths":
        """Those of these requests, which are numbered anew in this order."""
        first = np.searchsorted(self.request, requests)
        counts = np.searchsorted(self.request, requests, side="right") - first
        parts = np.repeat(first + counts - np.cumsum(counts), counts) + np.arange(counts.sum())
        numbers = np.repeat(np.arange(len(requests)), counts)
        return Paths(numbers, self.branch[parts], self.tokens[parts])

    def then(self, later: "Paths", requests: int) -> "Paths":
        """These, which are of so many requests, and the `later` ones."""
        later = later._replace(request=later.request + requests)
        return Paths(*map(np.concatenate, zip(self, later, strict=True)))


class PrefixTree:
    """To bound memory, a block is forgotten once `MAX_BLOCKS` others or more have followed it."""

    def __init__(self) -> None:
        self._recent: dict[object, int] = {}  # the branch of each block
        self._older: dict[object, int] = {}
        self._blocks = array("i")  # of each branch
        self._requests, self._branches, self._tokens = array("i"), array("i"), array("i")

    def __bool__(self) -> bool:
        return bool(self._requests)

    @property
    def paths(self) -> Paths:
        return Paths(*map(np.asarray, (self._requests, self._branches, self._tokens)))

    def add(self, request: int, hash_ids: object, input_tokens: int) -> int:
        """Take a prompt, and give its tokens that were seen before."""
        if not (ids := _block_ids(hash_ids)):
            return 0
        size, recent, older = _block_tokens(input_tokens, len(ids)), self._recent, self._older
        found = (recent.get(block) or older.get(block, 0) for block in ids)
        branches = list(takewhile(bool, found))
        known, whole = len(branches), min(input_tokens // size, len(ids))
        if known < whole:
            branches += [self._extended(branches, whole - known)] * (whole - known)
        if partial := len(ids) - len(branches):  # the next turn fills that block, under a new id
            branches += [self._extended([], partial)] * partial
        recent.update(zip(ids, branches, strict=True))
        if len(recent) >= MAX_BLOCKS:
            self._recent, self._older = {}, recent
        left = input_tokens
        for branch, blocks in Counter(branches).items():
            self._requests.append(request)
            self._branches.append(branch)
            self._tokens.append(tokens := min(blocks * size, left))
            left -= tokens
        return min(known * size, input_tokens)

    def _extended(self, known: list[int], blocks: int) -> int:
        """The branch for new blocks: that which the `known` ones end at the tip of, or a new one.

        Branches are numbered from 1.
        """
        if known and known.count(known[-1]) == self._blocks[known[-1] - 1]:
            self._blocks[known[-1] - 1] += blocks
            return known[-1]
        self._blocks.append(blocks)
        return len(self._blocks)


def _block_ids(cell: object) -> list[object]:
    """A list, or the text of one."""
    if isinstance(cell, str):
        cell = cell.strip("[] ").replace(",", " ").replace(";", " ").split()
    if not isinstance(cell, list) or not set(map(type, cell)) <= {int, float, str}:
        raise problem("hash_ids", cell, "is not a list of ids.")
    return cell


def _block_tokens(input_tokens: int, blocks: int) -> int:
    """Mooncake's 512 where the counts agree with it; converted traces have other sizes."""
    if blocks in (input_tokens // BLOCK_TOKENS, math.ceil(input_tokens / BLOCK_TOKENS)):
        return BLOCK_TOKENS
    return math.ceil(input_tokens / blocks)
