"""Timing and table output that the benchmarks share."""

import time


def measure_cpu_time(function, *arguments, repeats=1, **options):
    """Call a function `repeats` times, and return its result and the shortest CPU time in seconds."""
    durations = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **options)
        durations.append(time.process_time() - start)
    return result, min(durations)


def print_row(*cells):
    """Print one row of a Markdown table, with floats rounded to three significant digits."""
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)
