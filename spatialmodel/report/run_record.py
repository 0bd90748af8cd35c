"""What a report says about its run that the results themselves do not hold."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from ..results.notes import as_record, from_record


class RunRecord(NamedTuple):
    """The page's heading, the notes made on reading the data, and the settings file."""

    title: str
    notes: list[str]
    settings: str | None = None

    @property
    def stored(self) -> list[Any]:
        """What the page keeps."""
        return [*self, as_record(self.notes)["doubts"]]

    @classmethod
    def of(cls, report: Path, title: str) -> "RunRecord":
        """Read the record back from a report. If there is none, it has only the given `title`."""
        text = report.read_text(encoding="utf-8", errors="replace") if report.is_file() else ""
        found = re.search(r'<script id="run" type="application/json">(.*?)</script>', text)
        if not found:
            return cls(title, [])
        # Earlier releases kept no doubts.
        record = dict(zip(("title", "notes", "settings", "doubts"), json.loads(found[1]), strict=False))
        return cls(record["title"], from_record(record), record["settings"])
