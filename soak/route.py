"""The ways from a source to a target that can be taken."""

import itertools
from dataclasses import dataclass

from soak.rules import SETTINGS
from soak.stores import CAPTURES, DATABASES, FEEDS, TARGETS
from soak.stores.limits import LIMITS


@dataclass(frozen=True)
class Route:
    source: str
    capture: str
    target: str
    settings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.source}:{self.capture}:{self.target}:{','.join(self.settings) or 'plain'}"

    @property
    def is_deployed(self) -> bool:
        return self.capture in ("trigger", "log")

    @property
    def shapes(self) -> list[str | None]:
        return [shape for shape in LIMITS[self.source].shapes if shape in LIMITS[self.target].shapes]

    @property
    def has_fixed_fields(self) -> bool:
        return bool(LIMITS[self.source].fields or LIMITS[self.target].fields)

    @property
    def is_possible(self) -> bool:
        source, target = self.source, self.target
        if target in FEEDS and ("upsert" in self.settings or self.capture in ("watermark", "full")):
            # Under watermark and full a feed has no operations, so it does not tell what the source holds.
            return False
        if target == "drawing" or (source, target) == ("drawing", "dxf"):
            # A drawing that stays one is rewritten as a document, to which no setting for rows applies.
            return source == target and not self.settings
        if source in ("folder", "tree") and (source == "folder") != (target in DATABASES + FEEDS):
            return False
        if (source, target) == ("kml", "boundary"):
            # GDAL gives every vertex in KML a height, for which that text has no room.
            return False
        if target == "dbase":
            # Our other files are all written with a geometry.
            return source == target or source in DATABASES
        return bool(self.shapes)


CHOICES = [choice for count in range(len(SETTINGS) + 1) for choice in itertools.combinations(SETTINGS, count)]
ROUTES = [
    route
    for source, captures in CAPTURES.items()
    for rest in itertools.product(captures, TARGETS, CHOICES)
    if (route := Route(source, *rest)).is_possible
]
