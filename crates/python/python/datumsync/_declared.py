"""What GeoParquet files say of their geometry columns. Spark's reader drops it, so a table could be shifted twice."""

import json
from typing import Any

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from datumsync import _arrow, _scan


def geometries(dataframe: DataFrame) -> dict[str, str | None]:
    """The CRS of each geometry column that comes unchanged from such files."""
    found = {}
    try:
        plan = dataframe._jdf.queryExecution().analyzed()
        for leaf in _scan.items(plan.collectLeaves()):
            if leaf.nodeName() == "LogicalRelation" and (columns := _geo_columns(dataframe, leaf.relation())):
                for column in _scan.items(leaf.output()):
                    if (name := column.name()) in columns and plan.outputSet().contains(column):
                        found[name] = _arrow.geoparquet_crs(columns[name])
    except (Py4JError, PySparkException):
        # Spark Connect shows no plan, and a damaged file is for the job to report.
        pass
    return found


def _geo_columns(dataframe: DataFrame, relation: Any) -> dict[str, Any]:
    """Of the first file, which the JVM reads since it has the storage's credentials."""
    if relation.getClass().getSimpleName() != "HadoopFsRelation" or not _scan.is_parquet(relation):
        return {}
    if not (files := relation.inputFiles()):
        return {}
    jvm: Any = dataframe.sparkSession._jvm
    settings = relation.sparkSession().sessionState().newHadoopConfWithOptions(relation.options())
    path = jvm.org.apache.hadoop.fs.Path(jvm.java.net.URI(files[0]))
    footer = jvm.org.apache.parquet.hadoop.ParquetFileReader.readFooter(settings, path).getFileMetaData()
    return dict(json.loads(footer.getKeyValueMetaData().get("geo") or "{}").get("columns", {}))
