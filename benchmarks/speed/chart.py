"""Latency against load."""

from pathlib import Path

from matplotlib.figure import Figure

Curves = dict[str, list[dict[str, float]]]

_TICKS = {25 * 2**power for power in range(-2, 10)}


def draw(curves: Curves, path: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, key, title in zip(panels, ("p50_ms", "p99_ms"), ("Median", "p99"), strict=True):
        for name, points in curves.items():
            rates, latencies = zip(*sorted((p["rate"], p[key]) for p in points), strict=True)
            style = "o-" if name.startswith("Turnstream") else ".--"
            panel.plot(rates, latencies, style, label=name)
        panel.set(title=title, xlabel="Turns per second", xscale="log", yscale="log")
        panel.set_xticks(sorted({p["rate"] for points in curves.values() for p in points} & _TICKS))
        panel.minorticks_off()
        panel.xaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Turn to context, ms")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=110)
