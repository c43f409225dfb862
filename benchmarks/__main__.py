"""Runs jts beside its peers on JAX's default device. Times are in seconds."""

import argparse
import importlib
import json
import os
from pathlib import Path

# JAX would otherwise take most of a GPU's memory, and leave the PyTorch baselines none.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

from benchmarks.harness import COLUMNS, machine, measure, table_head, table_row

# Each is a module here, with a cases() that yields harness.Case rows.
SUITES = ("orthant", "kernel", "neural", "vae", "tails", "k_sample")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}, or accelerator")
parser.add_argument("--only", default="", help="run the rows whose name contains this")
parser.add_argument("--save", type=Path, default="benchmarks.json", help="rows, hardware, versions")
arguments = parser.parse_args()

report = {"machine": machine(), "rows": []}
print(report["machine"], table_head(COLUMNS), sep="\n\n", flush=True)
for suite in arguments.suites or SUITES:
    for case in importlib.import_module(f"benchmarks.{suite}").cases():
        if arguments.only in case.name:
            report["rows"].append(measure(case))
            print(table_row(map(report["rows"][-1].get, COLUMNS)), flush=True)
            arguments.save.write_text(json.dumps(report, indent=1))
