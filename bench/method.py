"""How every comparison is measured and shown."""

import statistics
from collections.abc import Callable
from dataclasses import astuple, dataclass

import rig

HEADER = (
    "| Work | Loader | Wall, s | Range, s | Ratio | Client CPU, s | Server CPU, s | Peak, MiB |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|"
)


@dataclass
class Contender:
    """One way to do a work."""

    command: list[str]
    # It makes its own table.
    creates: bool = False
    # It takes so long that one run says enough.
    is_slow: bool = False


Runs = dict[str, list[rig.Measure]]


def compare(
    contenders: dict[str, Contender],
    rounds: int,
    run: Callable[[Contender], rig.Measure],
    check: Callable[[], None],
) -> Runs:
    """Runs each contender once to warm up and to `check` its result, and then `rounds` times.

    Nothing waits between the timed runs, and each round reverses the order of the one before.
    """
    runs: Runs = {}
    for name, contender in contenders.items():
        first = run(contender)
        check()
        runs[name] = [first] if contender.is_slow else []
    order = [name for name, contender in contenders.items() if not contender.is_slow]
    for _ in range(rounds):
        for name in order:
            runs[name].append(run(contenders[name]))
        order.reverse()
    return runs


def median(runs: list[rig.Measure]) -> rig.Measure:
    """The median of each figure."""
    return rig.Measure(*map(statistics.median, zip(*map(astuple, runs), strict=True)))


def ratio(runs: Runs, name: str) -> float:
    """A contender's median wall time over that of the first."""
    return median(runs[name]).wall / median(next(iter(runs.values()))).wall


def show(work: str, runs: Runs) -> None:
    """Prints a line of the table for each contender. The peak is the highest of all runs."""
    for name, own in runs.items():
        middle = median(own)
        walls = [run.wall for run in own]
        spread = f"{min(walls):.2f}\N{EN DASH}{max(walls):.2f}" if len(own) > 1 else ""
        peak = max(run.peak_mib for run in own)
        print(
            f"| {work} | {name} | {middle.wall:.2f} | {spread} | {ratio(runs, name):.2f} "
            f"| {middle.client_cpu:.2f} | {middle.server_cpu:.2f} | {peak:.0f} |",
            flush=True,
        )
        work = ""


def require_equal(found: str, expected: str) -> None:
    """Fails the benchmark for a wrong result."""
    if found != expected:
        raise RuntimeError(f"the result is {found}, not {expected}")
