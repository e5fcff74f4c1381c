"""Covey's random draws, written again from docs/architecture.md so that a reference can follow a run."""

import numpy as np

MASK = 0xFFFFFFFF


def philox(key, counter):
    """Philox4x32-10. The counter's words may be ints or uint64 arrays."""
    (k0, k1), (c0, c1, c2, c3) = key, counter
    for _ in range(10):
        p0, p1 = 0xD2511F53 * c0, 0xCD9E8D57 * c2
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & MASK, (p0 >> 32) ^ c3 ^ k1, p0 & MASK
        k0, k1 = (k0 + 0x9E3779B9) & MASK, (k1 + 0xBB67AE85) & MASK
    return c0, c1, c2, c3


def derive(key, *labels):
    for label in labels:
        if isinstance(label, str):
            text = label.encode()
            key = derive(
                key, len(text), *(int.from_bytes(text[i : i + 8], "little") for i in range(0, len(text), 8))
            )
        else:
            key = philox(key, (label & MASK, label >> 32, 0, MASK))[:2]
    return key


def seed_key(seed, *labels):
    return derive((seed & MASK, seed >> 32), *labels)


class Stream:
    def __init__(self, key):
        self.key, self.used = key, 0

    def below(self, bound):
        while True:
            scaled = philox(self.key, (self.used // 4, 0, 0, 0))[self.used % 4] * bound
            self.used += 1
            if scaled & MASK >= (1 << 32) % bound:
                return scaled >> 32

    def shuffled(self, items):
        items = list(items)
        for last in range(len(items) - 1, 0, -1):
            other = self.below(last + 1)
            items[last], items[other] = items[other], items[last]
        return items


def cohort(seed, round_number, population, size):
    stream, drawn = Stream(seed_key(seed, "cohort", round_number)), set()
    for last in range(population - size, population):
        pick = stream.below(last + 1)
        drawn.add(last if pick in drawn else pick)
    return sorted(drawn)


def dropout_mask(client_key, step, site, shape, rate):
    """True where an element is kept. `shape` has the batch first and the channels last."""
    count = int(np.prod(shape))
    groups = np.arange((count + 3) // 4, dtype=np.uint64)
    words = philox(derive(client_key, "dropout"), (groups, groups * 0 + step, groups * 0 + site, groups * 0))
    return np.stack(words, axis=1).ravel()[:count].reshape(shape) >= rate * 2**32


def normal_draws(client_key, step, site, shape):
    elements = np.arange(int(np.prod(shape)), dtype=np.uint64)
    same = elements * 0
    words = philox(derive(client_key, "dropout"), (elements, same + step, same + site, same + 2))
    even, turn = ((word >> 8) / 2**24 for word in words[:2])
    return (np.sqrt(-2 * np.log(1 - even)) * np.cos(2 * np.pi * turn)).reshape(shape)
