"""Time and memory of `evalkit import`, on a million rows and on a tenth of that.

Run it with `python -m tests.benchmarks.importing`.
"""

import random
import shutil
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from tests.benchmarks.measure import EVALKIT, cost_of, show

ROWS = 1_000_000
START = datetime.fromisoformat("2026-01-01T03:17:00Z")
SHAPES = {
    # Cases and trials to a run, as a function of the rows; and whether each row has a time of its own.
    "nights of 5,000 cases × 5": (lambda rows: (5_000, 5), False),
    "one run, 10 trials a case": (lambda rows: (rows // 10, 10), False),
    "one run, a case and a time to a row": (lambda rows: (rows, 1), True),
}


def write_table(path, rows, shape):
    size, own_times = shape
    cases, trials = size(rows)
    draw = random.Random(0)
    with path.open("w") as file:
        file.write("model,run,time,case,kind,trial,outcome\n")
        for row in range(rows):
            night, within = divmod(row, cases * trials)
            case, trial = divmod(within, trials)
            time = START + timedelta(days=night, milliseconds=within if own_times else 0)
            outcome = draw.choices(["pass", "fail", "error"], [85, 13, 2])[0]
            file.write(
                f"gpt,night-{night},{time.isoformat()},case-{case},kind-{case % 7},{trial},{outcome}\n"
            )


def main():
    met = []
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as folder:
            table, out = Path(folder, "trials.csv"), Path(folder, "runs")
            command = [*EVALKIT, "import", table, "--out", out, "--json"]
            costs = []
            for rows in (ROWS // 10, ROWS):
                shutil.rmtree(out, ignore_errors=True)
                write_table(table, rows, shape)
                costs.append(cost_of(command))
            tenth, whole = costs
            again = cost_of(command)
        print(f"{name} (wall time {whole.wall:.1f} s)")
        met += [
            show("  a million rows, CPU time", whole.cpu, 20, " s"),
            show("  a million rows, peak memory", whole.megabytes, 1024, " MB"),
            show("  ten times the rows, CPU time", whole.cpu / tenth.cpu, 12, "×"),
            show("  imported again, CPU time", again.cpu, 20, " s"),
            show("  imported again, peak memory", again.megabytes, 1024, " MB"),
        ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
