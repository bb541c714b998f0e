"""What the manual promises under `where`, `on_error = "skip"` and `mode = "upsert"`."""

import re
from collections import Counter

from soak.history import GEOMETRY, REQUIRED, VERSION, Row, Table
from soak.oracle import Content, Feature

SETTINGS = ("where", "skip", "upsert")
# The filter leaves out each version that is a multiple of this, so edits move rows in and out of it.
LEFT_OUT = 4


class Rules:
    """`unfit` matches the text that the target refuses."""

    def __init__(self, settings: tuple[str, ...], unfit: str) -> None:
        self.filters, self.skips, self.upserts = (setting in settings for setting in SETTINGS)
        self.unfit = re.compile(unfit)

    def is_wanted(self, row: Row) -> bool:
        return not self.filters or int(row[VERSION] or 0) % LEFT_OUT != 0

    def is_faulty(self, row: Row) -> bool:
        is_refused = any(self.unfit.search(str(value)) for name, value in row.items() if name != GEOMETRY)
        return self.skips and (is_refused or row.get(REQUIRED) in (None, ""))

    def sift(self, features: list[Feature]) -> tuple[list[Feature], list[Feature]]:
        """The rows to be written, and the rejects."""
        rows = [(each, self.is_faulty(each.row)) for each in features if self.is_wanted(each.row)]
        return [each for each, is_faulty in rows if not is_faulty], [each for each, is_faulty in rows if is_faulty]

    def outcome(self, tables: list[Table], held: Content, source: Content, afresh: bool) -> Content:
        """What a target holds after one window, which is a full copy if `afresh`."""
        return {table.name: self.merge(table, held.get(table.name, []), source[table.name], afresh) for table in tables}

    def merge(self, table: Table, held: list[Feature], source: list[Feature], afresh: bool) -> list[Feature]:
        written, rejects = self.sift(source)
        replaced = Counter(feature.identity(table) for feature in written)
        spared = {feature.identity(table) for feature in rejects if table.key and not afresh}
        kept = []
        for feature in held:
            identity = feature.identity(table)
            replaced[identity] -= 1
            if replaced[identity] < 0 and (self.upserts or identity in spared):
                kept.append(feature)
        return written + kept
