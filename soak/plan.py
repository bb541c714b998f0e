"""Which routes a run takes, and which faults it injects where."""

import re
from collections import Counter
from random import Random

from soak.case import Case, Phase
from soak.faults.disk import FREES_SPACE
from soak.faults.injector import Fault, Kind, Point
from soak.route import Route
from soak.stores import DATABASES, FEEDS, SERVERS, WEB

WEIGHTS = {Kind.KILL: 6, Kind.STOP: 1, Kind.FULL_DISK: 4, Kind.BRIEF_FULL_DISK: 4, Kind.DROP: 8}
# A server takes seconds to come back, so its crash or restart is drawn less often.
SERVER_WEIGHT = 3
OTHER_POINTS = 3


def traits(route: Route, thorough: bool) -> set[str]:
    """What a run has to have in some route."""
    source, capture, target, settings = route.source, route.capture, route.target, route.settings or ["plain"]
    found = {f"to {target}", f"{source} by {capture}" if thorough or route.is_deployed else f"by {capture}"}
    found.add(f"from {source.split('-')[0] if source in WEB else source}")
    # All files share one writer of changes, and so do all feeds.
    kind = target if target in DATABASES else "feed" if target in FEEDS else "file"
    places = [f"by {capture}", f"to {kind}"] if thorough else [f"by {capture}"]
    return found | {f"{setting} {place}" for setting in settings for place in places}


def covering(routes: list[Route], seed: int, thorough: bool) -> list[Route]:
    """A few of the routes that have every trait among them. They spread over the targets, and spare the servers."""
    owned = {route: traits(route, thorough) for route in Random(f"routes {seed}").sample(routes, len(routes))}
    lacking, chosen, uses = set().union(*owned.values()), [], Counter[str]()
    while lacking:
        route = min(owned, key=lambda r: (-len(owned[r] & lacking), uses[r.target] + (r.target in SERVERS)))
        chosen.append(route)
        lacking -= owned[route]
        uses[route.target] += 1
    return chosen


def phases(case: Case, random: Random) -> list[Phase]:
    route = case.route
    others = [Phase.FIRST_COPY, Phase.RECOPY, *[Phase.DEPLOY] * route.is_deployed]
    # A watch asks the web only every 10 s.
    others += [Phase.WATCH] * 2 * (route.source not in WEB)
    # Without a key, an upsert cannot match its old rows with wider ones, and stops.
    is_matched = not case.rules.upserts or all(table.key for table in case.history.tables)
    others += [Phase.NEW_COLUMN] * (is_matched and not route.has_fixed_fields)
    return [Phase.CHANGES, random.choice(others)]


def possible(point: Point) -> list[Fault]:
    if point.place == "disk":
        full = [] if point.action.startswith(FREES_SPACE) else [Kind.FULL_DISK, Kind.BRIEF_FULL_DISK]
        return [Fault(kind, point) for kind in [Kind.KILL, Kind.STOP, *full]]
    if point.place == "web":
        return [Fault(Kind.KILL, point), Fault(Kind.STOP, point)]
    cuts = [Fault(kind, point, after) for kind in (Kind.KILL, Kind.DROP, Kind.CRASH) for after in (False, True)]
    return [*cuts, Fault(Kind.STOP, point), Fault(Kind.RESTART, point)]


def draw(faults: list[Fault], random: Random) -> Fault:
    return random.choices(faults, [WEIGHTS.get(fault.kind, SERVER_WEIGHT) for fault in faults])[0]


def last_writes(points: list[Point]) -> list[Fault]:
    """A file's last write often happens as it is closed, where an error is easily ignored."""
    last = {point.action: point for point in points if point.place == "disk" and point.action.startswith("write")}
    return [Fault(Kind.BRIEF_FULL_DISK, point) for point in last.values()]


def new_tables(points: list[Point]) -> list[Fault]:
    """A server needs room for certain where it fills a table afresh."""
    starts = (p for p in points if p.place == "target" and re.search("CREATE TABLE|COPY|CREATE INDEX", p.action))
    return [Fault(Kind.SERVER_FULL_DISK, point) for point in starts]


def broken_answers(points: list[Point]) -> list[Fault]:
    return [Fault(Kind.DROP, point, after) for point in points if point.place == "web" for after in (False, True)]


def edits(points: list[Point], random: Random, route: Route, phase: Phase, count: int) -> list[Fault]:
    """A deployment locks editors out, a watch would go on to the next window, and an API's pages are no snapshot."""
    is_safe = phase not in (Phase.DEPLOY, Phase.WATCH) and not route.source.startswith("api")
    gaps = [point for point in points if point.place in ("source", "web") and is_safe]
    return [Fault(Kind.EDIT, point) for point in random.sample(gaps, min(count, len(gaps)))]


def everywhere(points: list[Point], random: Random, route: Route, phase: Phase) -> list[Fault]:
    """A fault on each side of every commit point, and at a few other points."""
    commits, others = ([point for point in points if point.commits == which] for which in (True, False))
    sides = [[f for f in possible(point) if f.after == after] for point in commits for after in (False, True)]
    extra = [possible(point) for point in random.sample(others, min(OTHER_POINTS, len(others)))]
    drawn = [draw(choices, random) for choices in sides + extra if choices]
    certain = last_writes(points) + new_tables(points) + broken_answers(points) * (phase is Phase.CHANGES)
    return drawn + certain + edits(points, random, route, phase, OTHER_POINTS)


def sample(points: list[Point], random: Random, route: Route, phase: Phase) -> list[Fault]:
    """One fault of each kind in a window of changes, and two in another phase. Few routes take a server down."""
    faults = [fault for point in points if point.commits for fault in possible(point)]
    kinds = [kind for kind in WEIGHTS if any(fault.kind is kind for fault in faults)]
    if phase is not Phase.CHANGES:
        kinds = random.sample(kinds, min(2, len(kinds)))
    choices = [[fault for fault in faults if fault.kind is kind] for kind in kinds]
    choices.append(new_tables(points)[:1])
    if phase is Phase.CHANGES:
        choices.append([f for f in faults if f.kind is Kind.CRASH and f.point.place == "target"])
        choices.append([f for f in faults if f.kind is Kind.RESTART and route.capture == "log"])
        choices.append([f for f in faults if f.kind is Kind.KILL and f.point.action.startswith("rename")][-1:])
        choices += [[fault] for fault in last_writes(points) if "staged" in fault.point.action][-3:]
        choices += [broken_answers(points)[way::4] for way in range(4)]
    return [random.choice(each) for each in choices if each] + edits(points, random, route, phase, 1)
