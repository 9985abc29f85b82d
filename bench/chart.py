"""Draws the README's chart."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def draw(times: Mapping[str, Mapping[str, float]], machine: str, path: Path) -> None:
    """`times` is by program and then by engine."""
    figure = Figure((7, 4.6), layout="constrained")
    axes = figure.subplots()
    for engine, colour, shift in (("Serried", "#1f6feb", -0.2), ("Inductor", "#b0b7c0", 0.2)):
        speeds = [each["eager"] / each[engine] for each in times.values()]
        places = [place + shift for place in range(len(times))]
        bars = axes.barh(places, speeds, 0.4, color=colour, label=engine)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
    axes.set_yticks(range(len(times)), list(times))
    axes.set_xlabel(f"times as fast as eager PyTorch ({machine})")
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
