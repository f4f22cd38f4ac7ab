"""A log's tree of prefixes and the LRU cache, against a cache of single blocks."""

import json
import random
from collections import OrderedDict

import numpy as np
import pytest

from infercalc_calc.inputs.kinds import Routing
from infercalc_calc.memory.tiers import Tiers
from infercalc_calc.serving.replay.cache import find_prefixes, lru_hits
from infercalc_calc.traffic import prefixes
from infercalc_calc.traffic.prompts import logged_prompts
from infercalc_calc.traffic.readers import read_trace
from infercalc_calc.traffic.reuse import Reuse


def log_of(prompts, **more):
    rows = (
        {"timestamp": 1000 * n, "input_length": 512 * len(ids), "output_length": 1, "hash_ids": ids}
        for n, ids in enumerate(prompts)
    )
    return "\n".join(json.dumps(row | more) for row in rows).encode()


@pytest.fixture(scope="module")
def chats():
    """Fifty conversations at a time after one system prompt. Some fork from an earlier turn."""
    draw, fresh = random.Random(0), iter(range(1, 10**9))
    going, prompts = [[0] for _ in range(50)], []
    for _ in range(4000):
        which, luck = draw.randrange(50), draw.random()
        earlier = [0] if luck < 0.2 else going[which][: -1 if luck < 0.3 else None] or [0]
        going[which] = [*earlier, *(next(fresh) for _ in range(draw.randint(1, 3)))]
        prompts.append(going[which])
    return prompts


def by_blocks(prompts, homes, blocks):
    caches, hits = {home: OrderedDict() for home in homes}, 0
    for ids, home in zip(prompts, homes, strict=True):
        cache = caches[home]
        hits += next((n for n, block in enumerate(ids) if block not in cache), len(ids))
        for block in reversed(ids):
            cache[block] = cache.pop(block, None)
        while len(cache) > blocks:
            cache.popitem(last=False)
    return hits / sum(map(len, prompts))


@pytest.mark.parametrize("caches", [1, 5])
@pytest.mark.parametrize("blocks", [100, 400, 10**6])
def test_replay_and_formulas_agree_with_a_cache_of_blocks(chats, caches, blocks):
    prompts = logged_prompts(read_trace(log_of(chats)))
    homes = prompts.homes(caches, Routing.RANDOM, seed=7)
    expected = by_blocks(chats, homes.tolist(), blocks)
    found = find_prefixes(prompts, homes, caches, Tiers(512 * blocks, 0, 0))
    assert found.cached.sum() / prompts.input_tokens.sum() == pytest.approx(expected, abs=0.015)
    by_formula = Reuse(prompts, None, 0).shares(512 * blocks, 1 / caches, caches)[0]
    assert by_formula == pytest.approx(expected, abs=0.03)


def test_the_hosts_tier_serves_what_the_pool_lost(chats):
    prompts, homes = logged_prompts(read_trace(log_of(chats))), np.zeros(len(chats), int)
    found = find_prefixes(prompts, homes, 1, Tiers(512 * 100, 512 * 400, 0))
    in_pool, anywhere = (by_blocks(chats, homes.tolist(), blocks) for blocks in (100, 400))
    shares = [each.sum() / prompts.input_tokens.sum() for each in found]
    assert shares == pytest.approx([anywhere, anywhere - in_pool], abs=0.015)


def test_routing_by_prefix_keeps_every_hit_and_copies_the_system_prompt(chats):
    trace = read_trace(log_of(chats))
    prompts = logged_prompts(trace)
    homes = prompts.homes(4, Routing.PREFIX)
    assert by_blocks(chats, homes.tolist(), 10**6) == pytest.approx(trace.prefix_share, abs=0.01)
    assert np.bincount(homes).max() < 1.25 * len(chats) / 4


def test_the_oldest_branch_loses_its_end_first():
    assert lru_hits([1, 2, 1, 3, 2], [60, 60, 60, 100, 10], capacity=100) == [0, 0, 40, 0, 0]


def test_hits_that_a_log_states_count_for_more_than_its_ids():
    trace = read_trace(log_of([[1, 2]] * 10, cached_tokens=256))
    assert (trace.prefix_share, trace.paths) == (0.25, None)


def test_a_long_log_forgets_only_blocks_that_went_unused(monkeypatch):
    monkeypatch.setattr(prefixes, "MAX_BLOCKS", 10)
    trace = read_trace(log_of([[0, n] for n in (*range(1, 100), 98, 1)]))
    assert trace.cached_tokens[-3:].tolist() == [512, 1024, 512]


def test_the_mooncake_chat_log_gives_the_reference_hit_rates(reference):
    trace = read_trace(reference / "formats/mooncake/conversation-hour.jsonl.gz")
    prompts, homes = logged_prompts(trace), np.zeros(len(trace), int)
    reuse = Reuse(prompts, None, 0)
    for tokens, expected in {1e6: 0.05, 3e6: 0.14, 1e7: 0.29, 5e7: 0.37}.items():
        found = find_prefixes(prompts, homes, 1, Tiers(tokens, 0, 0)).cached.sum()
        assert found / trace.input_tokens.sum() == pytest.approx(expected, abs=0.03)
        assert reuse.shares(tokens, trace.mean_rate, 1)[0] == pytest.approx(expected, abs=0.03)
