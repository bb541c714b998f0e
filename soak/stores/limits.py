"""What the narrower stores can hold, so that a route's tables suit both its ends."""

from collections import defaultdict
from dataclasses import dataclass, field

from soak.history import REQUIRED, SHAPES, VERSION


@dataclass(frozen=True)
class Limits:
    # None stands for a row or a table without geometry.
    shapes: tuple[str | None, ...] = (*SHAPES, None)
    # A regular expression for text that it cannot hold.
    unfit: str = "(?!)"
    # If its fields are fixed: the one for each of our columns.
    fields: dict[str, str] = field(default_factory=dict)
    # Columns that it has as a source besides ours.
    extras: tuple[str, ...] = ()
    # The column in which it numbers its rows.
    row_ids: tuple[str, ...] = ()
    in_degrees: bool = False

    def field_for(self, column: str) -> str:
        return self.fields.get(column, column)


def fields(key: str, version: str, text: str) -> dict[str, str]:
    return {"code": key, VERSION: version, REQUIRED: text}


OVER_254_BYTES = "界{85}"
ENTITY_TRAITS: tuple[str, ...] = ("PaperSpace", "SubClasses", "EntityHandle", "TextHeight", "TextAngle")
ENTITY_TRAITS += ("Entity", "BlockName", "ColorIndex", "LineWidth", "Thickness")

LIMITS: dict[str, Limits] = defaultdict(
    Limits,
    {
        **{name: Limits(unfit=OVER_254_BYTES) for name in ("shapefile", "zipped-shapefile", "http-shapefile")},
        **{name: Limits(SHAPES, OVER_254_BYTES) for name in ("folder", "tree")},
        **{name: Limits(row_ids=("fid",)) for name in ("gpkg", "gpkg-wal")},
        "sqlite": Limits(row_ids=("ogc_fid",)),
        "dbase": Limits((None,), OVER_254_BYTES),
        "flatgeobuf": Limits(SHAPES),
        # GDAL numbers the rows of these two afresh whenever it writes the file.
        "gml": Limits(extras=("gml_id",)),
        "kml": Limits(SHAPES, extras=("id", "Name", "description"), in_degrees=True),
        "mapinfo": Limits(unfit="𠮷"),
        "dxf": Limits(("POINT", "LINESTRING", "POLYGON")),
        "drawing": Limits(("POINT",), "[\n𠮷]", fields("Layer", "Linetype", "Text"), ENTITY_TRAITS),
        "cass": Limits(("POINT",), "[\n𠮷]", fields("点名", "编码", "其他")),
        "boundary": Limits(
            ("POLYGON", "MULTIPOLYGON"),
            "[,\n𠮷]",
            fields("地块编号", "图幅号", "地块名称"),
            ("界址点数", "地块面积", "图形属性", "地块用途", "地类编码", "点号", "圈号"),
        ),
    },
)
