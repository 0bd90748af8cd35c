"""What the readers and the fits noticed, for a reader who does not program."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from ..results.notes import from_record, is_doubt
from .results import Results
from .sentences import Finding

#: A result's notes that the findings say themselves, under the domains' present names.
_RESTATED = re.compile(r" not tested( against| in|:)|^Without a marker|^Donors with only a few stray")
_LEFT_OUT = re.compile(r"The step ('\w+') was left out\. (.*)", re.DOTALL)
QUOTED = re.compile(r"""(?<!\w)('.*?'|".*?")(?!\w)""")
_CODE = re.compile(r"\bsm\.\w|\w=|\b(obs|obsm|obsp|uns|varm)\[|\b[a-z]+(_[a-z]+)+\b(?!\.\w)")


def as_notes(given: Iterable[str]) -> list[str]:
    return (
        [given]
        if isinstance(given, str)
        else [note if isinstance(note, str) else str(note) for note in given]
    )


def sentences_of(note: str) -> list[str]:
    return re.split(r"(?<=[^.]\.) (?=[A-Z]|varm)", note)


def remarks(results: Results, given: Iterable[str], restated: Collection[str]) -> Iterator[Finding]:
    """Each note once. `restated` are the keys of the results whose tests have findings of their own."""
    notes = as_notes(given)
    if isinstance(counting := results.tissue.table.uns.get("composition"), Mapping):
        notes += list(counting.get("notes", ()))
    notes += results.notes
    for key in results.tissue.appearances:
        notes += json.loads(results.tissue.table.uns[key].get("notes", "[]"))
    said = {note for key in restated for note in from_record(results.stored[key].settings)}
    left_out = defaultdict(list)
    for note in dict.fromkeys(notes):
        if step := _LEFT_OUT.fullmatch(note):
            left_out[step[2]].append(step[1])
        elif not (note in said and _RESTATED.search(note)):
            yield _finding(note)
    for cause, steps in left_out.items():
        subject = f"step {steps[0]} was" if len(steps) == 1 else f"steps {', '.join(steps)} were"
        yield _finding(f"The {subject} left out. {cause}")


def _finding(note: str) -> Finding:
    """Past its first sentence, what a note says in code is advice to a programmer."""
    first, *others = sentences_of(str(note))
    plain = [re.sub(r"\bobsm?\[('[^']*')\]", r"the column \1", first)]
    advice: list[str] = []
    for sentence in others:
        (advice if advice or _CODE.search(QUOTED.sub("", sentence)) else plain).append(sentence)
    return Finding("doubt" if is_doubt(note) else "note", " ".join(plain), advice=" ".join(advice))
