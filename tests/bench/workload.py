"""Addresses as a profiler would sample them."""

import random
from collections.abc import Sequence

from . import elf

HOT_ADDRESSES = 4


def shifted(addresses: Sequence[int], passes: int) -> list[int]:
    """The addresses for each pass, one pass after another, each a byte further than in the pass before.
    An address is left out if it would make one come twice."""
    taken: set[int] = set()
    kept = []
    for address in addresses:
        if taken.isdisjoint(range(address, address + passes)):
            taken.update(range(address, address + passes))
            kept.append(address)
    return [address + shift for shift in range(passes) for address in kept]


def fresh(functions: elf.Functions, count: int, passes: int, seed: int) -> list[int]:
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


def shares(count: int, parts: int) -> list[int]:
    """As equal as they can be."""
    return [(count + part) // parts for part in range(parts)]


def interleave(batches: Sequence[Sequence[int]], seed: int) -> list[tuple[int, int]]:
    """Every address after the index of its batch, all shuffled together."""
    mixed = [(index, address) for index, batch in enumerate(batches) for address in batch]
    random.Random(seed).shuffle(mixed)
    return mixed
