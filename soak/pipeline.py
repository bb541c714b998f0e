"""A route's pipeline file."""

import json
from pathlib import Path

from soak.history import REQUIRED, VERSION, History, Table
from soak.oracle import Move
from soak.route import Route
from soak.rules import LEFT_OUT
from soak.stores.limits import LIMITS
from soak.stores.store import Store


def spell(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def table_lines(table: Table, route: Route, deletes: bool) -> list[str]:
    ours, theirs = LIMITS[route.source].field_for, LIMITS[route.target].field_for
    names = (f"{spell(ours(name))} = {spell(theirs(name))}" for name in table.columns if ours(name) != theirs(name))
    lines = ["[[tables]]", f'name = "{table.name}"', f"key = {spell([ours(name) for name in table.key])}"]
    # Row ids would tell equal rows apart, and fixed fields have no room for them.
    drops_ids = not table.key or (route.has_fixed_fields and not table.key_is_row_id)
    unused = [field for column, field in LIMITS[route.source].fields.items() if column not in table.columns]
    unwanted = [*LIMITS[route.source].extras, *LIMITS[route.source].row_ids * drops_ids, *unused]
    lines += [f"drop = {spell(unwanted)}", f"rename = {{ {', '.join(names)} }}"]
    if route.capture == "watermark":
        lines += [f'watermark = "{VERSION}"', "overlap = 3", f'reconcile_every = "{"0s" if deletes else "never"}"']
    if "where" in route.settings:
        lines.append(f"where = 'CAST({spell(ours(VERSION))} AS INTEGER) % {LEFT_OUT} <> 0'")
    if "skip" in route.settings:
        lines.append(f"required = {spell([ours(REQUIRED)])}")
    return lines


def write_pipeline(path: Path, route: Route, history: History, ends: tuple[Store, Store], move: Move) -> None:
    lines = ['name = "soak"', "[source]", ends[0].settings(), f'capture = "{route.capture}"']
    # A drawing that stays one has no tables.
    if route.target != "drawing":
        lines += [line for table in history.tables for line in table_lines(table, route, history.scope.deletes)]
    if any(table.shape for table in history.tables):
        lines += ["[transform]", f'from = "EPSG:{move.source}"', f'to = "EPSG:{move.target}"']
        lines += [f'parameters = {{ file = "{move.model.write(path.parent)}" }}'] if move.model else []
    lines += ["[target]", ends[1].settings()]
    lines += ['on_error = "skip"'] * ("skip" in route.settings) + ['mode = "upsert"'] * ("upsert" in route.settings)
    path.write_text("\n".join([*lines, ""]))
