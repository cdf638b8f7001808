"""Times PyTorch or NumPy for the comparison; `benches/src/protocol.rs` defines the lines."""

import argparse
import functools
import importlib
import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path

from job import Job, Way

TURN_SECONDS = 0.02
MOST_CALLS = 200

Clock = Callable[[Callable[[], object]], float]


def wall_time_us(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def turn(way: Way, copies: int, clock: Clock) -> list[float]:
    """A call to warm up, and then the microseconds of each timed call."""
    calls = (functools.partial(way, copy) for copy in itertools.cycle(range(copies)))
    clock(next(calls))
    end = time.perf_counter() + TURN_SECONDS
    samples = [clock(next(calls))]
    while time.perf_counter() < end and len(samples) < MOST_CALLS:
        samples.append(clock(next(calls)))
    return samples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["torch", "numpy"])
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("input_file", type=Path)
    args = parser.parse_args()
    library = importlib.import_module(f"{args.library}_ways")
    on_device = [args.device] if args.library == "torch" else []
    clock: Clock = library.device_time_us if args.device == "cuda" else wall_time_us

    ways: list[Way] = []
    for line in sys.stdin:
        verb, *words = line.split()
        try:
            reply: list[float] = []
            if verb == "case":
                job = Job.parse(words)
                ways = library.ways(job, args.input_file, *on_device)
                reply = [len(ways)]
            elif verb == "time":
                reply = turn(ways[int(words[0])], job.copies, clock)
            print("ok", *reply, flush=True)
        except Exception as error:
            print(repr(error), flush=True)


if __name__ == "__main__":
    main()
