"""The names that a model gives its inputs and outputs, as parts of C identifiers."""

import re
from collections import Counter
from collections.abc import Sequence

_LONGEST = 48


def words_for(names: Sequence[Sequence[str]]) -> list[list[str]]:
    """
    Spells each port's names in small letters, digits and underscores. If several ports would share
    a word, none gets it, since a caller might mean another: each adds its number. A name with no
    ASCII letter or digit gives no word.
    """
    words = [[word for word in dict.fromkeys(map(_word, own)) if word] for own in names]
    counts = Counter(word for own in words for word in own)
    taken = set(counts)

    def numbered(word: str, number: int) -> str:
        while word in taken:
            word = f"{word}_{number}"
        taken.add(word)
        return word

    return [
        [word if counts[word] == 1 else numbered(word, number) for word in own]
        for number, own in enumerate(words)
    ]


def _word(name: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", name)).lower()[:_LONGEST].rstrip("_")
