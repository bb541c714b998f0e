"""Edits the city through GDAL, as a GIS program does."""

import random
from pathlib import Path

from osgeo import ogr

from bench.city import TABLE


class Editor:
    def __init__(self, path: Path) -> None:
        ogr.UseExceptions()
        self.dataset = ogr.Open(str(path), update=1)
        self.layer = self.dataset.GetLayerByName(TABLE)

    def close(self) -> None:
        self.layer = self.dataset = None

    def execute(self, sql: str) -> None:
        if (result := self.dataset.ExecuteSQL(sql)) is not None:
            self.dataset.ReleaseResultSet(result)

    def moved(self, fid: int) -> ogr.Feature:
        """The parcel with one vertex moved, not yet saved."""
        feature = self.layer.GetFeature(fid)
        ring = feature.GetGeometryRef().GetGeometryRef(0)
        ring.SetPoint_2D(1, ring.GetX(1) + 0.5, ring.GetY(1) - 0.25)
        return feature

    def scatter(self, fids: list[int], dice: random.Random) -> None:
        """Edits each parcel in one transaction: 40% reshaped, 40% given a new holder, 10% deleted, 10% copied."""
        self.layer.StartTransaction()
        for fid in fids:
            kind = dice.randrange(10)
            if kind < 4:
                self.layer.SetFeature(self.moved(fid))
            elif kind < 8:
                self.execute(f"UPDATE {TABLE} SET holder = '新业主{dice.randrange(10**6)}' WHERE fid = {fid}")
            elif kind < 9:
                self.layer.DeleteFeature(fid)
            else:
                copy = self.moved(fid)
                copy.SetFID(ogr.NullFID)
                self.layer.CreateFeature(copy)
        self.layer.CommitTransaction()
