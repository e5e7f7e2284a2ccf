"""Timing, and printing the result. A benchmark never fails for being slow."""

import time
from contextlib import contextmanager
from statistics import median


class Timings:
    def __init__(self, name):
        self.name, self.seconds = name, []

    @contextmanager
    def round(self):
        began = time.perf_counter()
        yield
        self.seconds.append(time.perf_counter() - began)

    @property
    def median(self):
        return median(self.seconds)

    def __str__(self):
        low, middle, high = (1000 * pick(self.seconds) for pick in (min, median, max))
        return f"{self.name}: {middle:,.1f} ms ({low:,.1f} to {high:,.1f}, n={len(self.seconds)})"


def report(title, timings, result, *, met):
    lines = (*timings, f"{result}: {'met' if met else 'MISSED'}")
    print(f"\n{title}", *lines, sep="\n    ")
