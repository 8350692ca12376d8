"""What a report costs: the demo's beside an empty notebook, and each one on a year of a large suite."""

import random
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

import evalkit
from evalkit.core.limits import MB
from evalkit.core.trials import Reply, ToolCall
from evalkit.results.run_file import write_run
from tests.benchmarks.measure import EVALKIT, cost_of, show, side_by_side
from tests.benchmarks.scale import write_project


def on_the_demo(folder):
    played = evalkit.demo(folder)
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("")]), folder / "empty.ipynb")
    report = [*EVALKIT, "report", played.results["regression"].run.path, "--out"]
    commands = {"run": [*report, "run.html"], "empty": [*report, "none.html", "--notebook", "empty.ipynb"]}
    costs = side_by_side(commands, cwd=folder)
    print(f"CPU: the demo's run report {costs['run'].cpu:.2f} s, an empty one {costs['empty'].cpu:.2f} s.")
    return [
        show(
            "the demo's run report, against an empty notebook: CPU",
            costs["run"].cpu / costs["empty"].cpu,
            2,
            "x",
        ),
        show("the demo's largest page", max(p.stat().st_size for p in played.reports.values()) / MB, 1, "MB"),
    ]


def answered(run, model, lost):
    """The run with a distinct reply to each trial, and this share of its passes turned to failures."""
    dice = random.Random(model)

    def with_reply(trial):
        failed = trial.outcome == "fail" or dice.random() < lost
        reply = Reply(dice.randbytes(100).hex(" "), () if failed else (ToolCall("answer"),), input_tokens=900)
        fault = {"outcome": "fail", "reason": "no tool call"} if failed else {}
        return replace(trial, reply=reply, latency=dice.random(), **fault)

    return replace(run, model=model, trials=tuple(map(with_reply, run.trials)), path=None)


# From the keystroke to the frame that shows its result.
_SEARCH = """async (box, words) => {
    const start = performance.now();
    box.value = words;
    box.dispatchEvent(new Event("input", {bubbles: true}));
    await new Promise(done => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def slowest_search(page):
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.goto(page.as_uri())
        boxes, typed = tab.locator("input[type=search]").all(), ("c", "case", "4", "49", "499", "no such", "")
        return max(box.evaluate(_SEARCH, words) for box in boxes for words in typed)


def on_a_large_suite(folder):
    write_project(folder, 5000, 365)
    run = evalkit.load_run(folder / "run.jsonl")
    write_run(answered(run, run.model, 0.05), folder / "a.jsonl")
    write_run(answered(run, "m2", 0.15), folder / "b.jsonl")
    met = []
    for name, *arguments in (
        ("report", "a.jsonl", "--history", "history.jsonl", "--out"),
        ("compare", "a.jsonl", "b.jsonl", "--report"),
        ("history", "--history", "history.jsonl", "--report"),
    ):
        cost, what = cost_of([*EVALKIT, name, *arguments, "page.html"], cwd=folder), f"{name}, 5,000 cases"
        print(f"CPU: {what}, {cost.cpu:.1f} s.")
        met += [
            show(f"{what}: time", cost.wall, 30, "s"),
            # The command and its kernel are alive together, and only the larger one's peak is measured.
            show(f"{what}: memory, at most (twice the larger process)", 2 * cost.megabytes, 1536, "MB"),
            show(f"{what}: size", (folder / "page.html").stat().st_size / MB, 10, "MB"),
            show(f"{what}: the slowest search", slowest_search(folder / "page.html"), 200, "ms"),
        ]
    return met


def main():
    with tempfile.TemporaryDirectory() as folder:
        return not all([*on_the_demo(Path(folder, "demo")), *on_a_large_suite(Path(folder, "large"))])


if __name__ == "__main__":
    sys.exit(main())
