"""The transformations under test, each as a parameter document and as the PROJ pipeline that does the same."""

import json
from dataclasses import dataclass
from pathlib import Path

SOURCE_EPSG = 2435  # Beijing 1954: Krassovsky, Gauss-Krüger, central meridian 114° E
TARGET_EPSG = 4547  # CGCS2000, on the same meridian

GAUSS_KRUGER = "+proj=tmerc +lon_0=114 +k=1 +x_0=500000"
SWAP_AXES = "+proj=axisswap +order=2,1"


@dataclass(frozen=True)
class Model:
    name: str
    settings: dict[str, object]
    proj_steps: list[str]

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.name}.json"
        path.write_text(json.dumps({"model": self.name, **self.settings}, indent=2) + "\n")
        return path

    def ogr2ogr_options(self) -> list[str]:
        # Both CRSs are north, east, and ogr2ogr hands a pipeline its coordinates in that order.
        pipeline = " +step ".join(["+proj=pipeline", SWAP_AXES, *self.proj_steps, SWAP_AXES])
        return ["-t_srs", f"EPSG:{TARGET_EPSG}", "-ct", pipeline]


BURSA_WOLF = Model(
    "bursa-wolf",
    {
        "convention": "coordinate-frame",
        "parameters": {"tx": 15.8, "ty": -154.4, "tz": -82.3}
        | {"rx_arcsec": 1, "ry_arcsec": -2, "rz_arcsec": 3, "scale_ppm": 2},
    },
    [
        f"+inv {GAUSS_KRUGER} +ellps=krass",
        "+proj=cart +ellps=krass",
        "+proj=helmert +x=15.8 +y=-154.4 +z=-82.3 +rx=1 +ry=-2 +rz=3 +s=2 +convention=coordinate_frame",
        "+inv +proj=cart +ellps=GRS80",
        f"{GAUSS_KRUGER} +ellps=GRS80",
    ],
)

SIMILARITY = Model(
    "similarity",
    {"parameters": {"shift_east": -91.4, "shift_north": -63.7, "rotation_arcsec": 2.5, "scale_ppm": 4}},
    ["+proj=helmert +x=-91.4 +y=-63.7 +theta=2.5 +s=1.000004"],
)
