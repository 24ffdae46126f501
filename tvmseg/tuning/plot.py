"""Draws a tuning run: each model before and after, and how the search got there."""

from pathlib import Path

from matplotlib.figure import Figure

from tvmseg.files import whole_file
from tvmseg.tuning.report import Tuning

GREY, BLUE = "#b4b9c0", "#1f6fb2"


def draw_tuning(report: Tuning, path: Path) -> None:
    models = report.models
    figure = Figure(figsize=(11, max(3.6, 1.6 + 0.6 * len(models))), layout="constrained")
    bars, curves = figure.subplots(1, 2)
    for offset, color, label in ((-0.2, GREY, "default"), (0.2, BLUE, "tuned")):
        costs = [each.before if label == "default" else each.after for each in models]
        shares = [100 * cost / each.before for cost, each in zip(costs, models, strict=True)]
        places = [number + offset for number in range(len(models))]
        drawn = bars.barh(places, shares, 0.38, color=color, label=label)
        texts = [f"{cost:,.{int(report.unit == 'µs')}f} {report.unit}" for cost in costs]
        bars.bar_label(drawn, texts, padding=3, fontsize=9)
    bars.set_yticks(range(len(models)), [each.name for each in models], parse_math=False)
    bars.set(xlim=(0, 140), xticks=range(0, 101, 25), ylim=(len(models) - 0.3, -0.7))
    bars.set(xlabel="a call in the final race, % of the default")
    bars.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False)

    for each in models:
        seconds, best = zip((0, 1), *each.progress, strict=True)
        curves.step(seconds, [100 * share for share in best], where="post")
    curves.set(xlabel="seconds of search", ylabel="expected best, % of the default")
    for text in curves.legend(curves.lines, [m.name for m in models], frameon=False).get_texts():
        text.set_parse_math(False)
    for axes in (bars, curves):
        axes.spines[["top", "right"]].set_visible(False)
    how = "timed on" if report.unit == "µs" else f"{report.unit} counted under"
    title = f"{report.precision} for {report.target}, {how} {report.measured_on}"
    figure.suptitle(title, parse_math=False)
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=110)
