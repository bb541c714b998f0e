"""A source or a target, as its own users reach it: with none of the product's code."""

import shutil
from abc import ABC, abstractmethod
from pathlib import Path

from soak.faults.injector import Line
from soak.history import Change, Table, Value
from soak.oracle import Record


class Store(ABC):
    # It tells neither empty text from NULL, nor one part from a collection of one.
    loose = False
    # In metres.
    tolerance = 1e-6
    # All its tables change in one step.
    transactional = True
    # A table is several files, which no one rename replaces. It is missing between the first and the last.
    may_vanish = False
    line: Line | None = None

    def __init__(self, name: str, folder: Path, tables: list[Table]) -> None:
        """`folder` is named after its role: source or target."""
        self.name, self.folder, self.tables = name, folder, tables

    @abstractmethod
    def settings(self) -> str:
        """Its lines in the pipeline file."""

    @abstractmethod
    def read(self) -> dict[str, list[Record]]:
        """The tables that exist."""

    def wipe(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()

    def inventory(self) -> set[str]:
        """Its files or tables, the product's own among them."""
        # SQLite leaves a spent journal until its next write.
        paths = [*self.folder.glob("*"), *self.folder.glob(".datumsync/*")]
        return {path.name.removesuffix("-journal") for path in paths}

    def close(self) -> None:
        if self.line:
            self.line.close()


class Editable(Store):
    @abstractmethod
    def create(self) -> None:
        """Makes the tables, with the rows that they have now."""

    @abstractmethod
    def apply(self, changes: list[Change]) -> None:
        """In one transaction."""

    @abstractmethod
    def add_column(self, table: Table, name: str, default: Value) -> None: ...
