"""Times one Python library for the comparison; `benches/src/protocol.rs` defines the lines."""

import argparse
import importlib
import itertools
import sys
import time
from collections.abc import Callable
from pathlib import Path

from job import Job, Way

# As in `benches/src/clock.rs`.
TURN_SECONDS = 0.02
MOST_SAMPLES = 200
BATCH_US = 25

#: Each peer's module, and the function there that gives its ways to compute a job.
PEERS = {
    "torch": ("torch_ways", "eager"),
    "torch-compiled": ("torch_ways", "compiled"),
    "jax": ("jax_ways", "jitted"),
    "numpy": ("numpy_ways", "plain"),
    "numpy-threads": ("numpy_ways", "threaded"),
}


def wall_time_us(call: Callable[[], object], batch: int) -> float:
    start = time.perf_counter()
    for _ in itertools.repeat(None, batch):
        call()
    return (time.perf_counter() - start) * 1e6 / batch


def samples(sample: Callable[[], float]) -> list[float]:
    end = time.perf_counter() + TURN_SECONDS
    taken = [sample()]
    while time.perf_counter() < end and len(taken) < MOST_SAMPLES:
        taken.append(sample())
    return taken


def host_turn(way: Way) -> list[float]:
    """The microseconds that a call takes, several times over. Short calls go in batches."""
    call, batch = way[0], 1

    def sample() -> float:
        nonlocal batch
        while (each := wall_time_us(call, batch)) * batch < BATCH_US:
            batch *= 2
        return each

    call()
    return samples(sample)


def device_turn(way: Way) -> list[float]:
    """The same by a GPU's own clock, with the copies of the input in turn."""
    clock, calls = importlib.import_module("torch_ways").device_time_us, itertools.cycle(way)
    clock(next(calls))
    return samples(lambda: clock(next(calls)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("input_file", type=Path)
    args = parser.parse_args()
    module, function = PEERS[args.peer]
    ways_for = getattr(importlib.import_module(module), function)
    on_device = [args.device] if module == "torch_ways" else []
    turn = device_turn if args.device == "cuda" else host_turn

    ways: list[Way] = []
    for line in sys.stdin:
        verb, *words = line.split()
        try:
            reply: list[float] = []
            if verb == "case":
                ways = ways_for(Job.parse(words, args.input_file), *on_device)
                reply = [len(ways)]
            elif verb == "time":
                reply = turn(ways[int(words[0])])
            print("ok", *reply, flush=True)
        except Exception as error:
            print(repr(error)[:300], flush=True)


if __name__ == "__main__":
    main()
