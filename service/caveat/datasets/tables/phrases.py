"""Texts that read like the training texts but are none of them, for a bundle's example."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median

_MOST_TEXTS, _MOST_WORDS = 2000, 80
_CONTEXT = 3
# A phrase is used only if this many texts hold it, and one in 200, so that the example gives nothing private away.
_FEWEST_TEXTS = 5
_PRIVATE = re.compile(r"[\d@]")


def composed_texts(texts: Iterable[str], count: int) -> list[str]:
    """At most `count`. Each next word is drawn from those that follow the last few words in many texts."""
    draws, distinct = random.Random(0), sorted(set(texts))
    sample = [text.split()[:_MOST_WORDS] for text in draws.sample(distinct, min(len(distinct), _MOST_TEXTS))]
    phrases: Counter[tuple[str, ...]] = Counter()
    for words in sample:
        marked = ("", *words, "")
        ends = range(2, len(marked) + 1)
        phrases.update({marked[max(0, end - size) : end] for end in ends for size in range(1, _CONTEXT + 2)})
    following: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for phrase, holders in sorted(phrases.items()):
        if holders >= max(_FEWEST_TEXTS, len(sample) / 200) and not _PRIVATE.search(phrase[-1]):
            following[phrase[:-1]][phrase[-1]] = holders

    def composed() -> str:
        words = [""]
        for _ in range(round(1.5 * usual)):
            contexts = (tuple(words[at:]) for at in range(max(0, len(words) - _CONTEXT), len(words) + 1))
            choices = next(filter(None, map(following.get, contexts)), {"": 1})
            words += draws.choices(list(choices), list(choices.values()))
            if not words[-1]:
                break
        return " ".join(words).strip()

    usual = median(list(map(len, sample)) or [0])
    return list(dict.fromkeys(filter(None, (composed() for _ in range(count)))))
