"""Random tables, and random transactions on them."""

import datetime
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

Value = int | float | str | None
Row = dict[str, Value]

GEOMETRY = "geom"
# Every version of a row has its own number. It is the watermark, and how an edit finds its row.
VERSION = "rev"
# Every table has this column. Where rows are to be rejected, a blank in it is a fault.
REQUIRED = "c0"

FEWEST_ROWS = 25
KINDS = ["integer", "real", "text", "date"]
KEYS = [{"code": "integer"}, {"code": "text"}, {"block": "integer", "code": "text"}]
SHAPES = ("POINT", "LINESTRING", "POLYGON", "MULTIPOLYGON")
WORDS = ["", "road", "天河区", "O'Brien", 'a "b", c', "back\\slash", "𠮷田", "007", "two\nlines", "%s; --"]
# Nothing but accented letters would be GBK as well as UTF-8, and a file of them is refused as ambiguous.
WORDS += ["e" + "é" * 39, "界" * 90]


@dataclass
class Table:
    name: str
    key: list[str]
    columns: dict[str, str]
    shape: str | None
    rows: list[Row] = field(default_factory=list)

    @property
    def key_is_row_id(self) -> bool:
        return self.key == ["code"] and self.columns["code"] == "integer"


@dataclass(frozen=True)
class Change:
    """An insert has no `version`, and a delete no `row`."""

    table: Table
    version: Value
    row: Row | None


@dataclass(frozen=True)
class Scope:
    """What a history may hold and do."""

    tables: int
    # None stands for a row or a table without geometry.
    shapes: list[str | None]
    in_degrees: bool
    # A regular expression for text to leave out.
    unfit: str
    # No more than a key of one column, the version and one text.
    is_narrow: bool
    may_lack_key: bool
    deletes: bool
    # Whether a row passes the filter, and whether it is to be rejected.
    is_wanted: Callable[[Row], bool]
    is_faulty: Callable[[Row], bool]


class History:
    def __init__(self, random: Random, scope: Scope) -> None:
        self.random, self.scope = random, scope
        self.words = [word for word in WORDS if not re.search(scope.unfit, word)]
        self.serial = 0
        self.tables = [self.new_table(name) for name in ["parcels", "wells"][: scope.tables]]

    def new_table(self, name: str) -> Table:
        random, scope = self.random, self.scope
        key = random.choice([key for key in KEYS if len(key) == 1 or not scope.is_narrow] + [{}] * scope.may_lack_key)
        kinds = ["text"] if scope.is_narrow else random.choices(KINDS, k=random.randint(1, 5))
        others = {f"c{number}": kind for number, kind in enumerate(kinds)}
        shapes = [shape for shape in scope.shapes if shape or name != "parcels"] or [None]
        table = Table(name, list(key), {**key, VERSION: "integer", **others}, random.choice(shapes))
        # Some formats take their types from the values, so the first row has them all and is never edited.
        table.rows = [self.sound_row(table, nulls=0)]
        table.rows += [self.new_row(table) for _ in range(random.randint(FEWEST_ROWS, 45))]
        return table

    def next_serial(self) -> int:
        self.serial += 1
        return self.serial

    def value(self, kind: str) -> Value:
        random = self.random
        if kind == "integer":
            return random.randint(-(2**40), 2**40) >> random.randrange(40)
        if kind == "real":
            return random.randint(-(10**7), 10**7) + random.randint(1, 63) / 64
        if kind == "date":
            return str(datetime.date(1980, 1, 1) + datetime.timedelta(random.randrange(20_000)))
        return random.choice(self.words)

    def geometry(self, shape: str) -> str:
        random = self.random
        east, north = random.uniform(420_000, 580_000), random.uniform(2_500_000, 2_600_000)

        def point(east: float, north: float) -> str:
            return f"{112 + east / 1e5:.8f} {north / 1e5:.8f}" if self.scope.in_degrees else f"{east:.3f} {north:.3f}"

        def path(shift: float, closed: bool) -> str:
            # Clockwise, which a Shapefile would otherwise make it.
            count, radius = random.randint(3, 9), random.uniform(5, 40)
            angles = [-math.tau * (number % count) / count for number in range(count + closed)]
            points = (point(east + shift + radius * math.cos(a), north + radius * math.sin(a)) for a in angles)
            return f"({','.join(points)})"

        if shape == "POINT":
            return f"POINT({point(east, north)})"
        if shape == "MULTIPOLYGON":
            return f"MULTIPOLYGON(({path(0, True)}),({path(100, True)}))"
        return f"POLYGON({path(0, True)})" if shape == "POLYGON" else f"LINESTRING{path(0, False)}"

    def new_key(self, table: Table) -> Row:
        serial = self.next_serial()
        code = serial if table.columns.get("code") == "integer" else f"{self.random.choice('kK界')}{serial}"
        parts: Row = {"block": serial % 3, "code": code}
        return {name: parts[name] for name in table.key}

    def new_row(self, table: Table, nulls: float = 0.2) -> Row:
        row = {name: self.value(kind) for name, kind in table.columns.items()}
        if table.shape:
            row[GEOMETRY] = self.geometry(table.shape)
        optional = [name for name in row if name != GEOMETRY or None in self.scope.shapes]
        row |= {name: None for name in optional if self.random.random() < nulls}
        return row | self.new_key(table) | {VERSION: self.next_serial()}

    def sound_row(self, table: Table, nulls: float = 0.2) -> Row:
        """One that reaches the target."""
        while not self.scope.is_wanted(row := self.new_row(table, nulls)) or self.scope.is_faulty(row):
            pass
        return row

    def add_column(self) -> tuple[Table, str, Value]:
        """The table, the column, and its default, which the old rows take with no change event."""
        table, kind = self.random.choice(self.tables), self.random.choice(KINDS)
        name, default = (
            f"c{self.next_serial()}",
            self.value(kind) or self.value("integer" if kind != "text" else "date"),
        )
        table.columns[name] = kind
        table.rows = [row | {name: default} for row in table.rows]
        return table, name, default

    def transaction(self) -> list[Change]:
        """It has each plain kind of change in each table, so that one window has the commit points of another."""
        changes: list[Change] = []
        for table in self.tables:
            deletes, has_faults = self.scope.deletes, self.scope.is_faulty({})
            steps = ["update", *["delete"] * deletes, *["spoil", "mend"] * has_faults]
            tricks = ["update", "move", "twin", *["rekey", "recase", "swap", "reinsert", "flash"] * deletes]
            steps += self.random.choices(tricks, k=self.random.randint(0, 3))
            # An insert is last, so that nothing undoes it. Equal rows go together, so a keyless table would dwindle.
            for step in steps + ["insert"] * max(FEWEST_ROWS - len(table.rows), 1):
                changes += self.edit(table, step)
        return changes

    def edit(self, table: Table, step: str) -> list[Change]:
        changes: list[Change] = []

        def change(old: Row | None, new: Row | None) -> None:
            changes.append(Change(table, old[VERSION] if old else None, new))
            if old is None and new:
                table.rows.append(new)
            else:
                table.rows = [kept for row in table.rows if (kept := new if row == old else row)]

        def revise(old: Row, values: Row) -> Row:
            new = old | values | {VERSION: self.next_serial()}
            change(old, new)
            return new

        def key_of(row: Row) -> Row:
            return {name: row[name] for name in table.key}

        (row, other), fresh = self.random.sample(table.rows[1:], 2), self.new_row(table)
        if step == "insert":
            change(None, self.sound_row(table))
        elif step == "twin" and not table.key:
            change(None, row)
        elif step == "spoil":
            revise(row, {REQUIRED: None})
        elif step == "mend":
            faulty = self.random.choice([row for row in table.rows if self.scope.is_faulty(row)])
            revise(faulty, self.sound_row(table) | key_of(faulty))
        elif step == "delete":
            twins = table.rows.count(row) - 1
            change(row, None)
            for _ in range(twins):
                change(None, row)
        elif step == "move" and table.shape:
            revise(row, {GEOMETRY: fresh[GEOMETRY]})
        elif step == "rekey":
            revise(row, key_of(fresh))
        elif step == "recase" and isinstance(code := row.get("code"), str):
            revise(row, {"code": code.swapcase()})
        elif step == "swap" and table.key:
            parked = revise(row, key_of(fresh))
            revise(other, key_of(row))
            revise(parked, key_of(other))
        elif step == "reinsert":
            change(row, None)
            change(None, fresh | key_of(row))
        elif step == "flash":
            change(None, fresh)
            change(fresh, None)
        else:
            revise(row, fresh | key_of(row))
        return changes
