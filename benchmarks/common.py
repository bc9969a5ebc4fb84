"""What the reproductions share: their command line, resumable results, and tables with intervals."""

import argparse
import json
import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from askless import AsklessWarning
from askless.core.files import atomic_write
from askless.core.sampling import Sampling


def command_line(description):
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--quick", action="store_true", help="a few small cases, to check that it runs")
    return parser


class Results:
    """Named lists of blocks of cases. With a path, each block is saved, and a later run resumes."""

    def __init__(self, path, unit="cases"):
        self.path = path
        self.unit = unit
        self.blocks = json.loads(path.read_text()) if path and path.exists() else {}

    def extend(self, name, wanted, size, run):
        """Call `run(cases)` on slices of at most `size` cases, until `name` has `wanted` of them."""
        blocks = self.blocks.setdefault(name, [])
        while (done := sum(block[self.unit] for block in blocks)) < wanted:
            print(f"{name}: {done} of {wanted} {self.unit} done", file=sys.stderr)
            end = min(done + size, wanted)
            blocks.append({self.unit: end - done} | run(slice(done, end)))
            if self.path:
                save(self.path, json.dumps(self.blocks).replace("}], ", "}],\n "))


def on_two_cores(work, jobs):
    """`work(*job)` for each job, in order. Results also go to standard error as they come."""
    with ProcessPoolExecutor(
        2, initializer=warnings.simplefilter, initargs=("ignore", AsklessWarning)
    ) as pool:
        for pending in [pool.submit(work, *job) for job in jobs]:
            print(pending.result(), file=sys.stderr, flush=True)
            yield pending.result()


def peak_memory():
    """This process's largest resident size so far, in bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def save(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        file.write(text.encode() + b"\n")


def share_cell(hits, groups=None):
    """The share of ones with its 95% interval, in which each group counts as one draw."""
    return "{:.3f} ({:.2f}-{:.2f})".format(
        *Sampling(groups=groups).estimate_share(np.asarray(hits, dtype=float))
    )


def markdown(header, rows):
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows])
