"""Results, and the table that shows them."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class Row:
    """One figure, where less is better. Its target is a `ratio` of the peer's figure to ours, or a `limit`."""

    work: str
    ours: float
    unit: str
    peer_name: str | None = None
    peer: float | None = None
    target_ratio: float | None = None
    limit: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.peer is None else self.peer / self.ours

    @property
    def met(self) -> bool | None:
        if self.limit is not None:
            return self.ours <= self.limit
        return None if self.ratio is None or self.target_ratio is None else self.ratio >= self.target_ratio

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"ratio": self.ratio, "met": self.met}

    def cells(self) -> list[str]:
        target = "" if self.target_ratio is None else f"{self.target_ratio:g}x"
        return [
            self.work,
            f"{figure(self.ours)} {self.unit}",
            "" if self.peer is None else f"{self.peer_name} {figure(self.peer)} {self.unit}",
            "" if self.ratio is None else f"{figure(self.ratio)}x",
            target if self.limit is None else f"at most {self.limit:g} {self.unit}",
            {True: "met", False: "MISSED", None: ""}[self.met],
            self.note,
        ]


def figure(number: float) -> str:
    return f"{number:.0f}" if number >= 100 else f"{number:.3g}"


def table(rows: list[Row]) -> str:
    """As Markdown."""
    lines = [["work", "datumsync", "peer", "ratio", "target", "result", "note"], *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
