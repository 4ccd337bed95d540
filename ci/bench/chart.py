"""The chart of the `models` suite."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from report import label

COLOURS = {
    "mxdnn": "#d9480f",
    "onnxruntime": "#3b5b7d",
    "openvino": "#7f9bb8",
    "pytorch": "#c3cedb",
}
STYLE = {"font.size": 9, "svg.hashsalt": "mxdnn"}


@matplotlib.rc_context(STYLE)
def draw(results: Sequence[dict], conditions: str, path: Path) -> None:
    """One panel for each batch size. A bar is a speed, and its label the time for an image."""
    batches = list(dict.fromkeys(row["batch"] for row in results))
    figure = Figure((9, 1.2 + 0.7 * len(results) / len(batches)), layout="constrained")
    panels = figure.subplots(1, len(batches), sharex=True, sharey=True, squeeze=False)[0]
    legend = {}
    for panel, batch in zip(panels, batches):
        rows = [row for row in results if row["batch"] == batch]
        for position, row in enumerate(rows):
            times = {name: seconds / batch for name, seconds in row["seconds"].items()}
            best = min([time for name, time in times.items() if name != "mxdnn"] or times.values())
            for slot, (name, time) in enumerate(times.items()):
                y = position + 0.2 * (slot - (len(times) - 1) / 2)
                legend[label(name)] = bar = panel.barh(y, best / time, 0.19, color=COLOURS[name])
                panel.bar_label(bar, [f"{1e3 * time:.3g} ms"], padding=3, fontsize=7.5)
        panel.set_yticks(range(len(rows)), [label(row["model"]) for row in rows])
        panel.set(title=f"Batch {batch}", xlabel="Speed against the fastest peer", xmargin=0.17)
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.axvline(1, color="0.85", linewidth=0.8, zorder=0)
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(left=False)
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    figure.supxlabel(f"Labels give the time for one image; {conditions}", fontsize=8, color="0.35")
    figure.savefig(path, metadata={"Date": None})
