"""Time every command and API call on small and large tables, and print a Markdown table.

    python benchmarks/speed_sweep.py [--rows 100 10000] [--columns 2] [--pipeline srllm]
    python benchmarks/speed_sweep.py --memory 1800 --pipeline auto

The second form samples the memory of one long run. `--llm scripted` serves random formulas, which
leaves the model's own time and memory out. Use a quiet machine, on Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from scripted_llm import ScriptedLlm, random_sums

FORMULA = "a*x0*exp(-b*x1) + c*sin(x0)"
SEARCHES = ("run", "resume")  # The other commands are the same for every pipeline.


def law(X):
    return 2.5 * X[:, 0] * np.exp(-0.7 * X[:, 1]) + 0.3 * np.sin(X[:, 0])


def make_rows(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 3, (columns, rows)).T
    return X, law(X) + rng.normal(0, 0.02, rows)


def write_tables(folder, rows, columns):
    """A noisy table, which is searched to the limit, and an easy one, which is solved at once."""
    X, y = make_rows(rows, columns)
    for name, target in (("noisy", y), ("easy", 1.7 * X[:, 0] / X[:, 1])):
        table = pa.table({**{f"x{k}": values for k, values in enumerate(X.T)}, "y": target})
        pa.csv.write_csv(table, folder / f"{name}.csv")


def launch(folder, words):
    command = [sys.executable, "-m", "srframe", *words]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def time_command(folder, words):
    began = time.perf_counter()
    _, status, usage = os.wait4(launch(folder, words).pid, 0)
    if status:
        raise SystemExit(f"srframe {' '.join(words)} failed.")
    seconds, cpu = time.perf_counter() - began, usage.ru_utime + usage.ru_stime
    return f"{seconds:.2f} s ({cpu:.1f} CPU), {usage.ru_maxrss / 1024:.0f} MB"


def time_commands(rows, columns, search, only_searches):
    commands = {
        "`--help`": ["--help"],
        "`run`, easy": ["run", "easy.csv", *search],
        "`run --time-limit 10`": ["run", "noisy.csv", *search, "--time-limit=10", "--out=run"],
        "`resume --time-limit 1`": ["resume", "run", "--time-limit=1"],
        "`fit`": ["fit", "noisy.csv", "--formula", FORMULA],
        "`show`": ["show", "run"],
        "`export`": ["export", "run"],
        "`predict`": ["predict", "run", "noisy.csv"],
        "`predict --interval`": ["predict", "run", "noisy.csv", "--interval=0.95"],
        "`report`": ["report", "run"],
    }
    if only_searches:
        commands = {label: words for label, words in commands.items() if words[0] in SEARCHES}
    with tempfile.TemporaryDirectory() as name:
        # A child's peak memory counts its parent's at the fork, so the parent stays small.
        subprocess.run(
            [sys.executable, __file__, "--write", name, str(rows), str(columns)], check=True
        )
        return {label: time_command(name, words) for label, words in commands.items()}


def time_search_call(rows, columns, options):
    import srframe

    X, names = make_rows(rows, columns)[0], [f"x{k}" for k in range(columns)]
    model, y = srframe.SymbolicRegressor(options.pipeline, llm=options.llm), 1.7 * X[:, 0] / X[:, 1]
    seconds = least_seconds(lambda: model.fit(X, y, variable_names=names))
    return {"`SymbolicRegressor.fit`, easy": f"{1000 * seconds:.4g} ms"}


def time_calls(rows, columns):
    import srframe

    X, noisy = make_rows(rows, columns)
    table = {f"x{k}": values for k, values in enumerate(X.T)} | {"y": noisy}
    guess = "c0*x1*exp(c1*x2) + c2*sin(x1)"
    model = srframe.SymbolicRegressor(guesses=guess).fit(X, law(X))
    formula = model.run_.best.formula
    calls = {
        "`srframe.fit`": lambda: srframe.fit(table, FORMULA),
        "`predict_interval`": lambda: model.predict_interval(X),
        "`SymbolicRegressor.predict`": lambda: model.predict(X),
        "`Formula.predict`": lambda: formula.predict(X),
        "The same formula in NumPy": lambda: law(X),
    }
    return {label: f"{1000 * least_seconds(call):.4g} ms" for label, call in calls.items()}


def least_seconds(call):
    first = timeit.timeit(call, number=1)
    return min(first, *timeit.repeat(call, number=1, repeat=min(200, 1 + int(0.3 / first))))


def watch_memory(seconds, search):
    with tempfile.TemporaryDirectory() as name:
        write_tables(Path(name), 1000, 4)
        if "auto" in search:
            search = [*search, "--set", "proposer.stop_at_noise=false"]
        process = launch(
            name, ["run", "noisy.csv", *search, f"--time-limit={seconds}", "--out=run"]
        )
        for tenth in range(1, 10):  # At the last, the run may have ended.
            time.sleep(seconds / 10)
            pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
            print(
                f"{tenth * seconds / 10:6.0f} s {pages * os.sysconf('SC_PAGESIZE') / 2**20:6.0f} MB"
            )
        if process.wait():
            raise SystemExit("The run failed.")
        run = json.loads(Path(name, "run/run.json").read_text())
        print(f"{run['candidates']:,} candidates. Stopped by {run['stop_reason']}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 10_000, 1_000_000])
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 50], help="of inputs")
    parser.add_argument("--pipeline", default="auto")
    parser.add_argument("--llm", default="none")
    parser.add_argument("--memory", type=float, metavar="SECONDS")
    parser.add_argument("--write", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.write:
        return write_tables(Path(options.write[0]), *map(int, options.write[1:]))
    with ExitStack() as stack:
        if options.llm == "scripted":
            server = ScriptedLlm(random_sums(["x0", "x1"]), delay=0.05)
            options.llm = stack.enter_context(server).url
        return measure(options)


def measure(options):
    search = ["--pipeline", options.pipeline, "--llm", options.llm]
    is_auto = options.pipeline == "auto"
    if options.memory:
        return watch_memory(options.memory, search)
    with tempfile.TemporaryDirectory() as name:
        time_command(name, ["run", "--time-limit=2", *search])  # Compiles the kernels.
    sizes = [(rows, columns) for rows in options.rows for columns in options.columns]
    results = [time_commands(*size, search, not is_auto) for size in sizes]
    for found, size in zip(results, sizes, strict=True):
        found |= time_search_call(*size, options) | (time_calls(*size) if is_auto else {})
    print("| |", " | ".join(f"{rows:,} × {columns}" for rows, columns in sizes), "|")
    print("|-" * (len(sizes) + 1) + "|")
    for label in results[0]:
        print(f"| {label} |", " | ".join(found[label] for found in results), "|")
    return None


if __name__ == "__main__":
    main()
