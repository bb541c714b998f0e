"""CASS points, boundary-point text and DXF, which no driver of GDAL's writes with our columns."""

import re
from pathlib import Path

import ezdxf
from osgeo import ogr

from soak.history import GEOMETRY, REQUIRED, VERSION, Row, Table
from soak.oracle import Record, paths

ENCODING = "GBK"
PARCELS = "[地块坐标]"
HEADER = ["[属性描述]", "坐标系=1954北京坐标系", "几度分带=3", "投影类型=高斯克吕格", "计量单位=米", "带号=38", PARCELS]


def write_lines(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), ENCODING, newline="\r\n")


def outline(row: Row) -> list[list[tuple[float, ...]]]:
    return paths(ogr.CreateGeometryFromWkt(row[GEOMETRY]))


def fields(row: Row) -> list[str]:
    return [str(row.get(name) or "") for name in ("code", VERSION, REQUIRED)]


def record(code: str, version: str, text: str, wkt: str) -> Record:
    return {"code": code, VERSION: version, REQUIRED: text, GEOMETRY: ogr.CreateGeometryFromWkt(wkt)}


def write_cass(path: Path, table: Table) -> None:
    write_lines(path, ["{0},{1},{3},{4},,{2}".format(*fields(row), *outline(row)[0][0]) for row in table.rows])


def read_cass(path: Path) -> list[Record]:
    lines = (line.split(",", 5) for line in path.read_text(ENCODING).splitlines())
    return [record(code, rev, "".join(rest), f"POINT({east} {north})") for code, rev, east, north, _, *rest in lines]


def write_boundary(path: Path, table: Table) -> None:
    lines = list(HEADER)
    for row in table.rows:
        rings = outline(row)
        lines.append("{3},,{0},{2},面,{1},,,@".format(*fields(row), sum(map(len, rings))))
        for number, ring in enumerate(rings, 1):
            names = (f"J{10 * number + index % (len(ring) - 1)}" for index in range(len(ring)))
            lines += [f"{name},{number},{north},{east}" for name, (east, north) in zip(names, ring, strict=True)]
    write_lines(path, lines)


def read_boundary(path: Path) -> list[Record]:
    lines = path.read_text(ENCODING).splitlines()
    parcels: list[tuple[list[str], dict[str, list[str]]]] = []
    for line in lines[lines.index(PARCELS) + 1 :]:
        if line.endswith("@"):
            parcels.append((line.removesuffix("@").split(",") + [""] * 6, {}))
        else:
            _, ring, north, east = line.split(",")
            parcels[-1][1].setdefault(ring, []).append(f"{east} {north}")
    return [
        record(own[2], own[5], own[3], f"MULTIPOLYGON((({')),(('.join(map(','.join, rings.values()))})))")
        for own, rings in parcels
    ]


def write_drawing(path: Path, table: Table) -> None:
    """A text or a point for each row, whose layer and linetype stand for two more columns."""
    groups = ["0\nSECTION\n2\nHEADER\n9\n$ACADVER\n1\nAC1009\n9\n$DWGCODEPAGE\n3\nANSI_936\n0\nENDSEC"]
    groups.append("0\nSECTION\n2\nENTITIES")
    for row in table.rows:
        (code, version, text), (east, north) = fields(row), outline(row)[0][0]
        groups.append(f"0\n{'TEXT' if text else 'POINT'}\n8\n{code or 0}\n6\n{version}\n10\n{east}\n20\n{north}")
        groups += [f"40\n1\n1\n{text}"] * bool(text)
    write_lines(path, [*groups, "0\nENDSEC\n0\nEOF"])


def read_drawing(path: Path) -> list[Record]:
    found = []
    for entity in ezdxf.filemanagement.readfile(path).modelspace():
        own = entity.dxf
        text, point = (own.text, own.insert) if entity.dxftype() == "TEXT" else ("", own.location)
        found.append(record(own.layer, own.linetype, text, f"POINT({point.x} {point.y})"))
    return found


def unescape(text: str) -> str:
    """A letter beyond the basic plane is escaped as two halves."""
    halves = re.sub(r"\\U\+([0-9A-F]{4})", lambda match: chr(int(match[1], 16)), ezdxf.tools.text.caret_decode(text))
    return halves.encode("utf-16", "surrogatepass").decode("utf-16")


def read_extended_data(path: Path) -> list[Record]:
    """A table that was written as a drawing."""
    found: list[Record] = []
    for entity in ezdxf.filemanagement.readfile(path).modelspace():
        if isinstance(entity, ezdxf.entities.polyline.Polyline):
            points = [f"{point.x} {point.y}" for point in entity.points()]
            wkt = (
                f"POLYGON(({','.join(points)},{points[0]}))" if entity.is_closed else f"LINESTRING({','.join(points)})"
            )
        else:
            wkt = f"POINT({entity.dxf.location.x} {entity.dxf.location.y})"
        cells = dict(unescape(tag.value).split("=", 1) for tag in entity.get_xdata("DATUMSYNC"))
        found.append(cells | {GEOMETRY: ogr.CreateGeometryFromWkt(wkt)})
    return found
