"""The chart of the `models` suite."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from report import label

COLOURS = {
    "standard": "#d9480f",
    "families": "#f08c00",
    "transformers": "#3b5b7d",
    "corpus": "#7f9bb8",
    "mxnet": "#868e96",
}
STYLE = {"font.size": 8, "svg.hashsalt": "mxdnn", "svg.fonttype": "none"}


@matplotlib.rc_context(STYLE)
def draw(results: Sequence[dict], conditions: str, path: Path) -> None:
    """A bar for each network at the first batch size, from the fastest peer's speed to mxdnn's."""
    rows = [row for row in results if row["batch"] == results[0]["batch"] and row["speed"]]
    figure = Figure((9, 3.8), layout="constrained")
    panel = figure.subplots()
    for group in dict.fromkeys(row["group"] for row in rows):
        own = sorted((row["speed"], label(row["model"])) for row in rows if row["group"] == group)
        speeds, names = zip(*own)
        bars = panel.bar(
            names, [s - 1 for s in speeds], bottom=1, color=COLOURS[group], label=group
        )
        panel.bar_label(bars, [f"{speed:.2f}" for speed in speeds], padding=2, fontsize=7)
    panel.set(yscale="log", ylabel="Speed against the fastest peer", xmargin=0.01, ymargin=0.1)
    panel.set_yticks(ticks := [1, 1.5, 2, 3, 5], [f"{tick}x" for tick in ticks])
    panel.yaxis.set_minor_locator(NullLocator())
    panel.axhline(1, color="0.3", linewidth=0.8)
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_xticks(panel.get_xticks(), panel.get_xticklabels(), rotation=50, ha="right")
    panel.legend(ncols=len(COLOURS), frameon=False, loc="upper left")
    panel.set_title(f"Batch {rows[0]['batch']}; {conditions}", fontsize=8, color="0.35")
    figure.savefig(path, metadata={"Date": None})
