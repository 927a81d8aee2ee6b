"""Addresses as a profiler would sample them."""

import random

from . import elf

HOT_ADDRESSES = 4


def unseen(functions: elf.Functions, count: int, passes: int, seed: int) -> list[int]:
    """Up to `count` uniform addresses for each pass, one pass after another. None comes twice."""
    distinct = list(dict.fromkeys(functions.draw(count * passes, seed)))
    return distinct[:len(distinct) // passes * passes]


def skewed(functions: elf.Functions, count: int, seed: int) -> list[int]:
    """Zipf's law over the functions, ranked at random: the nth has 1/n of the first's samples. Each
    function's samples fall on HOT_ADDRESSES of its bytes."""
    generator = random.Random(seed)
    ranked = list({symbol.start: symbol for symbol in functions.symbols}.values())
    generator.shuffle(ranked)
    hot = [[generator.randrange(symbol.start, symbol.end) for _ in range(HOT_ADDRESSES)] for symbol in ranked]
    weights = [1 / rank for rank in range(1, len(hot) + 1)]
    return [generator.choice(addresses) for addresses in generator.choices(hot, weights, k=count)]
