"""A year of weekly checks on the bike-sharing hours: `monitor` beside evidently's drift report.

Each runs once, in a fresh process with no cache of programs, so compilation is included and imports
are not. The data is hour.csv of the UCI Bike Sharing data set: 2011 is the reference, and the
batches are 52 weeks of 2012. evidently 0.7 needs pandas below 3, so it may have its own Python.
Run it as: python -m benchmarks.drift_speed hour.csv [--peer-python PATH]
"""

import argparse
import json
import os
import subprocess
import sys
import time

import pandas as pd

NUMBERS = ["temp", "atemp", "hum", "windspeed", "casual", "registered", "cnt", "hr"]
CATEGORIES = ["weathersit", "holiday", "workingday"]
WEEKS = 52


def year_of_weeks(path):
    hours = pd.read_csv(path, parse_dates=["dteday"])
    table = hours[NUMBERS + CATEGORIES].astype(dict.fromkeys(CATEGORIES, "category"))
    week = (hours.dteday - pd.Timestamp("2012-01-01")).dt.days // 7
    return table[week < 0], [table[week == k] for k in range(WEEKS)]


def with_jts():
    import jax

    import jts

    def check(reference, weeks):
        found = jts.monitor(jax.random.key(0), reference, weeks, horizon=WEEKS)
        print(found)
        return found.alerts.tolist()

    return check


def with_evidently():
    from evidently import DataDefinition, Dataset, Report
    from evidently.presets import DataDriftPreset

    def check(reference, weeks):
        kinds = DataDefinition(numerical_columns=NUMBERS, categorical_columns=CATEGORIES)
        before = Dataset.from_pandas(reference, kinds)
        reports = (
            Report([DataDriftPreset()]).run(Dataset.from_pandas(week, kinds), before)
            for week in weeks
        )
        # By default it calls a batch drifted if half of its columns are.
        return [report.dict()["metrics"][0]["value"]["share"] >= 0.5 for report in reports]

    return check


TOOLS = {"jts": with_jts, "evidently": with_evidently}


def timed(tool, path):
    check, data = TOOLS[tool](), year_of_weeks(path)
    wall, cpu = time.perf_counter(), time.process_time()
    alerts = check(*data)
    return time.perf_counter() - wall, time.process_time() - cpu, int(sum(alerts))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument(
        "--only", choices=TOOLS, help="run in this process, and show what it prints"
    )
    arguments = parser.parse_args()
    if arguments.only:
        print(json.dumps(timed(arguments.only, arguments.path)))
        raise SystemExit
    quiet = {"DO_NOT_TRACK": "1", "JAX_ENABLE_COMPILATION_CACHE": "0"}
    seconds = []
    for tool, python in zip(TOOLS, (sys.executable, arguments.peer_python), strict=True):
        command = [python, "-m", "benchmarks.drift_speed", arguments.path, "--only", tool]
        output = subprocess.check_output(command, env=os.environ | quiet)
        wall, cpu, alerts = json.loads(output.splitlines()[-1])
        print(f"{tool}: {wall:.1f} s, {cpu:.1f} s of CPU, {alerts} of {WEEKS} weeks alert")
        seconds.append(wall)
    print(f"ratio: {seconds[1] / seconds[0]:.1f}")
