"""Reading the English of a schema: which sentences changed, and which values an attribute's text names."""

import re
from collections.abc import Collection, Sequence

from opgap.page import count

_QUOTE_WORDS = 30
_TELLING_WORDS = 4
"""A second sentence is quoted only if it has this many new words."""
_MARKUP = re.compile(r"<br/?>|`+|\*\*")
_SENTENCE_END = re.compile(r"(?<!e\.g\.)(?<!i\.e\.)(?<=[a-zA-Z0-9)\]'\"]\.)\s+|\n\s*\n|\n(?=\s*[|*-] )")
_QUOTED = re.compile(r"""["']([A-Za-z]\w*)["']""")
_LISTING = re.compile(r"(?::|\beither\b|\bone of\b)\s*(\w+(?:\s*(?:,|\band\b|\bor\b)[\s,]*(?:and |or )?\w+)+)", re.I)


def flat(text: str) -> str:
    return " ".join(text.split())


def words(text: str, ignored: Collection[str] = ()) -> tuple[str, ...]:
    """What is left of a text without its markup, punctuation and letter case."""
    return tuple(word.lower() for word in re.findall(r"\w+", _MARKUP.sub(" ", text)) if word not in ignored)


def same_words(old: str, new: str, ignored: Collection[str]) -> bool:
    return "".join(words(old, ignored)) == "".join(words(new, ignored))


def opening(text: str) -> str:
    """The first sentence, as a quotation."""
    return _quote(next(iter(_sentences(text)), "").removeprefix("(Optional) "))


def difference(old: str, new: str) -> str:
    """The sentences that changed most, quoted."""
    before, after = _sentences(old), _sentences(new)
    added, removed = _missing(after, before), _missing(before, after)
    if not added and not removed:
        return "only the markup, the punctuation or the order differs"
    if len(added) == len(removed) == 1:
        return f"{_quote(removed[0], added)} becomes {_quote(added[0], removed)}"
    verb, changed, others = ("now says", added, removed) if added else ("no longer says", removed, added)
    known = set(words(" ".join(others)))
    novelty = {sentence: sum(not word.isdigit() for word in set(words(sentence)) - known) for sentence in changed}
    best, *rest = sorted(changed, key=lambda sentence: -novelty[sentence])
    shown = [best, *(sentence for sentence in rest[:1] if novelty[sentence] >= _TELLING_WORDS)]
    quotes = " and ".join(_quote(sentence, others) for sentence in changed if sentence in shown)
    hidden = len(changed) - len(shown)
    return f"it {verb} {quotes}" + (f", and {count(hidden, 'more sentence')} changed" if hidden else "")


def value_changes(old: str, new: str, ignored: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The values that the text of a string attribute starts to name, and those that it stops naming."""
    listed_before, listed_after = _listed(old), _listed(new)
    before, after = words(old), words(new)
    added = [value for value in (*listed_after, *_QUOTED.findall(new)) if value.lower() not in before]
    removed = [value for value in _QUOTED.findall(old) if value.lower() not in after]
    if listed_after:
        # A renamed value may live on as a plain word: "linear (including bilinear)".
        removed += [value for value in listed_before if value not in listed_after]
    return _unique(added, ignored), _unique(removed, ignored)


def _unique(values: Sequence[str], ignored: Collection[str]) -> tuple[str, ...]:
    return tuple(value for value in dict.fromkeys(values) if value not in ignored)


def _listed(text: str) -> list[str]:
    """The items of a list in the first sentence, such as `Supported modes: a (default), b or c`."""
    first = next(iter(_sentences(text)), "")
    match = _LISTING.search(re.sub(r"""\([^)]*\)|["']""", "", first))
    return [word for word in re.findall(r"\w+", match[1]) if word not in ("and", "or")] if match else []


def _sentences(text: str) -> list[str]:
    pieces = (flat(piece).lstrip("*- ") for piece in _SENTENCE_END.split(_MARKUP.sub("", text)))
    return list(dict.fromkeys(piece for piece in pieces if words(piece)))


def _missing(sentences: Sequence[str], others: Sequence[str]) -> list[str]:
    # Operators count here: `a != b` and `a == b` are different sentences.
    def key(sentence: str) -> str:
        return re.sub(r"""[\s.,;:"']""", "", sentence).lower()

    known = set(map(key, others))
    return [sentence for sentence in sentences if key(sentence) not in known]


def _quote(sentence: str, others: Sequence[str] = ()) -> str:
    """A long sentence is cut so as to keep the place where it parts from the most similar of `others`."""
    tokens = sentence.removesuffix(".").split()
    shared = max((_shared_start(tokens, other.split()) for other in others), default=0)
    start = max(0, min(shared - 8, len(tokens) - _QUOTE_WORDS))
    end = start + _QUOTE_WORDS
    before, after = "... " if start else "", " ..." if end < len(tokens) else ""
    return f'"{before}{" ".join(tokens[start:end])}{after}"'


def _shared_start(left: Sequence[str], right: Sequence[str]) -> int:
    return next((i for i, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), min(len(left), len(right)))
