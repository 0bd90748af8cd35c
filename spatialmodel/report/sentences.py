"""Text that names domains, modules and genes, so that the page can link and rename them."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

Kind = Literal["domain", "module", "gene"]


class Mention(NamedTuple):
    """A name in a sentence."""

    kind: Kind
    name: str

    def __str__(self) -> str:
        return self.name


class Sentence(str):
    """Plain text that knows its `parts`: words and mentions."""

    parts: tuple[str | Mention, ...]

    def __new__(cls, *parts: str | Mention) -> "Sentence":
        sentence = super().__new__(cls, "".join(map(str, parts)))
        sentence.parts = tuple(_flattened(parts))
        return sentence


def _flattened(parts: Iterable[str | Mention]) -> Iterator[str | Mention]:
    for part in parts:
        yield from part.parts if isinstance(part, Sentence) else [part]


class Finding(NamedTuple):
    """A "result", a "doubt" about one, or a "note" on the data."""

    level: Literal["result", "doubt", "note"]
    text: str
    #: The domains or modules that it is about, which the text follows.
    kind: Literal["domain", "module"] | None = None
    names: tuple[str, ...] = ()
    #: The id of the part of the report that shows it.
    evidence: str | None = None
    #: What a programmer can do about it.
    advice: str = ""

    @property
    def subject(self) -> str:
        """What comes before the names."""
        return f"{self.kind}{'s' if len(self.names) > 1 else ''}".capitalize()

    def __str__(self) -> str:
        text = f"{self.text} {self.advice}".strip()
        return f"{self.subject} {', '.join(self.names)}: {text}" if self.names else text


def mentioned_genes(findings: Iterable[Finding]) -> list[str]:
    parts = _flattened(finding.text for finding in findings)
    return [part.name for part in parts if isinstance(part, Mention) and part.kind == "gene"]


def joined(parts: Iterable[str | Mention], joint: str = " ") -> Sentence:
    return Sentence(*[piece for part in parts for piece in (joint, part)][1:])


def listed(items: Iterable[str | Mention], most: int | None = None, last: str = "and") -> Sentence:
    """As "a, b and c", or past the `most` as "a, b and 5 more"."""
    items = list(items)
    if most is not None and len(items) > most:
        items[most:] = [f"{len(items) - most:,} more"]
    return joined(filter(None, [joined(items[:-1], ", "), *items[-1:]]), f" {last} ")


def named(kind: Kind | None, names: Iterable[str]) -> Sentence:
    """As "domains 1 and 2". Other names need no word before them."""
    mentions = [name if kind is None else Mention(kind, name) for name in names]
    word = "domains " if len(mentions) > 1 else "domain "
    return Sentence(word, listed(mentions)) if kind == "domain" else listed(mentions)


def capitalized(text: str) -> Sentence:
    """A name keeps its own case."""
    first, *rest = Sentence(text).parts
    return Sentence(first if isinstance(first, Mention) else first[:1].upper() + first[1:], *rest)


def counted(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
