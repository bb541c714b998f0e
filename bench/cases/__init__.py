"""Each module here is found by itself. It has `CASES`, a function for each name, and an `ORDER` in the table."""

import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module

from bench.harness import Bench
from bench.report import Row

Case = Callable[[Bench], Iterable[Row]]


def all_cases() -> dict[str, Case]:
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    return {name: case for module in sorted(modules, key=lambda it: it.ORDER) for name, case in module.CASES.items()}
