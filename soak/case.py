"""One source, capture and target, with a history of its own, taken through one fault after another."""

import enum
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from random import Random

from ezdxf.lldxf.const import DXFError

from soak import stores
from soak.faults.injector import Fault, Injector, Kind
from soak.history import History, Scope
from soak.oracle import DEGREES, GRID, Content, Oracle, Wrong
from soak.pipeline import write_pipeline
from soak.program import LINE_FAULTS, PATIENCE_SECONDS, Program, Run
from soak.route import Route
from soak.rules import Rules
from soak.servers import Servers
from soak.stores.databases import Mysql, Sqlite
from soak.stores.files import Feed
from soak.stores.limits import LIMITS

# What a reader raises for a file that it cannot read.
UNREADABLE = (RuntimeError, OSError, ValueError, DXFError)


class Phase(enum.Enum):
    DEPLOY = "deploy"
    FIRST_COPY = "first copy"
    CHANGES = "changes"
    WATCH = "watch"
    NEW_COLUMN = "new column"
    RECOPY = "recopy"


def scope(route: Route, rules: Rules, random: Random) -> Scope:
    source, target = LIMITS[route.source], LIMITS[route.target]
    return Scope(
        tables=2 if route.source in stores.DATABASES + stores.FOLDERS else 1,
        shapes=route.shapes,
        in_degrees=source.in_degrees,
        unfit=source.unfit if rules.skips else f"{source.unfit}|{target.unfit}",
        is_narrow=route.has_fixed_fields,
        may_lack_key=route.capture in ("diff", "full"),
        # A watermark shows deletes only to a run that compares all rows.
        deletes=route.capture != "watermark" or random.random() < 0.5,
        is_wanted=rules.is_wanted,
        is_faulty=rules.is_faulty,
    )


class Case:
    def __init__(self, route: Route, seed: int, program: Program, servers: Servers, folder: Path) -> None:
        self.route, self.program = route, program
        self.random = Random(f"history {seed} {route}")
        self.rules = Rules(route.settings, LIMITS[route.target].unfit)
        self.history = History(self.random, scope(route, self.rules, self.random))
        tables = self.history.tables
        self.source = stores.editable(route.source, folder / "source", tables, servers)
        self.target = stores.target(route.target, folder / "target", tables, servers)
        ends = (self.source, self.target)
        self.lines = [end.line for end in ends if end.line]
        self.move = DEGREES if self.history.scope.in_degrees else GRID
        self.oracle = Oracle(tables, self.move, any(end.loose for end in ends), max(end.tolerance for end in ends))
        self.temporary = folder / "tmp"
        self.temporary.mkdir(parents=True)
        self.pipeline = folder / "pipeline.toml"
        # What the target held when it was last judged.
        self.held: Content = {}
        # What a failed run may have committed to files that do not show it yet.
        self.unseen: list[Content] = []
        # The files and tables that an undisturbed run makes.
        self.inventory: set[str] = set()

    def start(self, command: str, injector: Injector | None = None) -> Run:
        return Run(self.program, self.pipeline, command, self.lines, injector or Injector(None))

    def open(self) -> None:
        write_pipeline(self.pipeline, self.route, self.history, (self.source, self.target), self.move)
        self.source.wipe()
        self.target.wipe()
        self.source.create()
        if self.route.is_deployed:
            self.start("deploy").finish()
        self.recover(self.snapshot())

    def close(self) -> None:
        self.source.close()
        self.target.close()

    def snapshot(self) -> Content:
        """The source as it is now, transformed."""
        content = self.oracle.content(self.source.read())
        if [len(content[table.name]) for table in self.history.tables] != [len(t.rows) for t in self.history.tables]:
            raise Wrong("the source does not hold what its editor wrote")
        return self.oracle.transformed(content)

    def edit(self) -> Content:
        self.source.apply(self.history.transaction())
        return self.snapshot()

    def expect(self, snapshot: Content, is_recopy: bool = False) -> list[Content]:
        """What the target may hold after a window on this snapshot."""
        tables, afresh = self.history.tables, is_recopy or self.route.capture == "full"
        if isinstance(self.target, Feed):
            afresh = False
            for table in tables:
                self.target.excuse(table, self.rules.sift(snapshot[table.name])[1], is_recopy)
        return [self.rules.outcome(tables, held, snapshot, afresh) for held in [self.held, *self.unseen]]

    def judge(self, *windows: Content) -> Content:
        try:
            found = self.oracle.content(self.target.read())
        except UNREADABLE as error:
            raise Wrong(f"the target cannot be read: {error}") from error
        return self.oracle.demand(found, list(windows), self.target.transactional)

    def judge_end(self, succeeded: bool, *windows: Content) -> None:
        earlier: list[Content] = [self.held, {}] if self.target.may_vanish else [self.held]
        self.held = self.held | self.judge(*windows, *([] if succeeded else earlier))
        self.unseen = [] if succeeded or self.target.transactional else list(windows)

    def recover(self, snapshot: Content) -> None:
        run = self.start("sync")
        self.judge_end(run.finish(), *self.expect(snapshot))
        if run.rejected() != (faulty := sum(len(self.rules.sift(rows)[1]) for rows in snapshot.values())):
            raise Wrong(f"the run counts {run.rejected()} rejects, but {faulty} rows are faulty")
        inventory = self.target.inventory() | {path.name for path in self.temporary.iterdir()}
        self.inventory = self.inventory or inventory
        if litter := inventory - self.inventory:
            raise Wrong(f"a whole run leaves {', '.join(sorted(litter))} behind")

    def trial(self, phase: Phase, fault: Fault | None) -> Injector:
        """Runs the phase with the fault, and then a plain sync, which has to put everything right."""
        windows: list[Content] = []
        injector = Injector(fault, armed=phase is not Phase.WATCH, edit=lambda: windows.append(self.edit()))
        if isinstance(self.target, Feed):
            # In MySQL's log, a change that commits as a run begins belongs to two windows.
            straddles = (
                fault and fault.kind is Kind.EDIT and isinstance(self.source, Mysql) and self.route.capture == "log"
            )
            self.target.may_repeat = phase in (Phase.RECOPY, Phase.NEW_COLUMN) or bool(straddles)
        if phase in (Phase.DEPLOY, Phase.FIRST_COPY):
            self.start_over(injector if phase is Phase.DEPLOY else None)
        if phase is Phase.NEW_COLUMN:
            self.source.add_column(*self.history.add_column())
        windows.append(self.edit())
        if phase is Phase.WATCH:
            windows.append(self.watch(windows[0], injector))
        elif phase is not Phase.DEPLOY:
            is_recopy = phase is Phase.RECOPY
            succeeded = self.start("sync --recopy" if is_recopy else "sync", injector).finish()
            self.judge_end(succeeded, *(each for window in windows for each in self.expect(window, is_recopy)))
        self.recover(self.edit() if self.random.random() < 0.5 else windows[-1])
        return injector

    def start_over(self, injector: Injector | None) -> None:
        if self.route.is_deployed:
            self.start("undeploy").finish()
            if not self.start("deploy", injector).finish():
                self.source.apply(self.history.transaction())
                self.start("deploy").finish()
        self.target.wipe()
        self.held = {}

    def watch(self, first: Content, injector: Injector) -> Content:
        """Only the second window is disturbed, since the first is like any other sync."""
        run = self.start("sync --watch", injector)
        try:
            wait(run, lambda: run.times_said("Watching for changes") > 0)
            self.judge_end(True, *self.expect(first))
            # A fault must not hit the editor, so the watch is held still. In SQLite it might hold the lock.
            if not isinstance(self.source, Sqlite):
                run.process.send_signal(signal.SIGSTOP)
            else:
                injector.armed = True
            windows = run.times_said("parcels")
            second = self.edit()
            expected = self.expect(second)
            injector.armed = True
            run.process.send_signal(signal.SIGCONT)
            wait(run, lambda: injector.due or run.times_said("parcels") > windows)
            # Nor must it hit the judge. What is left is the acknowledgement, which comes as the watch ends.
            injector.disarm()
            # A folder's watch goes on without a file that fails.
            is_tree = self.route.source == "tree"
            arrived = wait(run, lambda: self.holds(*expected) or (is_tree and run.times_said(": failed") > 0))
            injector.armed = True
            gave_up = not run.is_alive() and injector.has_fired(*LINE_FAULTS)
        finally:
            run.process.send_signal(signal.SIGCONT)
            if not injector.has_fired(Kind.STOP):
                run.process.terminate()
            succeeded = run.finish()
        if gave_up:
            raise Wrong("the watch did not wait out a lost connection")
        self.judge_end(succeeded and (arrived or not injector.has_fired(Kind.STOP)), *expected)
        return second

    def holds(self, *windows: Content) -> bool:
        with suppress(Wrong):
            self.judge(*windows)
            return True
        return False


def wait(run: Run, condition: Callable[[], bool]) -> bool:
    """False if the run ends first, or takes too long."""
    end, pause = time.monotonic() + PATIENCE_SECONDS, 0.02
    while run.is_alive() and time.monotonic() < end:
        time.sleep(pause)
        pause = min(1.5 * pause, 1)
        if condition():
            return True
    return False
