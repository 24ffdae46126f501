"""Average precision against the cost of a call."""

from itertools import cycle

from matplotlib import colormaps, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from tvmseg.choosing.budget import cost_text
from tvmseg.choosing.ranking import measured
from tvmseg.choosing.report import Choice

MARKERS = {"f32": "o", "f16": "s", "int8": "^"}
GREY, RED = "0.35", "firebrick"


@rc_context({"text.parse_math": False})  # A file's name may hold dollar signs.
def draw_choice(choice: Choice) -> Figure:
    figure = Figure(figsize=(10, 6), dpi=120, layout="constrained")
    axes = figure.add_subplot(xscale="log")
    keys = _draw_candidates(axes, choice) + _draw_verdict(axes, choice)
    _draw_frame(axes, choice)
    figure.legend(handles=keys, loc="outside right upper", frameon=False, fontsize=9)
    return figure


def _draw_candidates(axes: Axes, choice: Choice) -> list[Line2D]:
    shown = [each for each in choice.candidates if each.measured]
    # In tab20, the two depths of one c get two shades of one hue.
    palette = colormaps["tab20" if len({each.layers for each in shown}) > 1 else "tab10"]
    models = dict.fromkeys(each.model for each in shown)
    colours = dict(zip(models, cycle(map(palette, range(palette.N)))))
    for each, figures in measured(shown):
        colour, point = colours[each.model], (figures.slowest, figures.average_precision)
        face = "white" if each.too_large else colour
        axes.plot(*point, MARKERS[each.precision], color=colour, mfc=face, zorder=3)
    keys = [Line2D([], [], color=hue, linewidth=6, label=name) for name, hue in colours.items()]
    for precision in dict.fromkeys(each.precision for each in shown):
        keys.append(Line2D([], [], color=GREY, ls="", marker=MARKERS[precision], label=precision))
    if any(each.too_large for each in shown):
        keys.append(Line2D([], [], color=GREY, ls="", marker="o", mfc="white", label="too large"))
    return keys


def _draw_verdict(axes: Axes, choice: Choice) -> list[Line2D]:
    keys = []
    if front := measured(each for each in choice.candidates if each.name in choice.front):
        points = [(figures.slowest, figures.average_precision) for _, figures in front]
        across, up = zip(*points, strict=True)
        keys += axes.step(across, up, where="post", color=GREY, lw=1, ls=":", label="Pareto front")
    if choice.best and (figures := choice.best.measured):
        point = figures.slowest, figures.average_precision
        keys += axes.plot(*point, "o", ms=16, mfc="none", color="black", zorder=4, label="choice")
    if limit := choice.budget.cost:
        label = f"budget, {cost_text(limit, choice.unit)}"
        keys.append(axes.axvline(limit, color=RED, ls="--", label=label))
    return keys


def _draw_frame(axes: Axes, choice: Choice) -> None:
    limit, timed = choice.budget.cost, choice.unit == "µs"
    shown = [figures.slowest for _, figures in measured(choice.candidates)]
    costs = [*shown, limit] if limit else shown
    low, high = min(costs, default=1) / 1.2, max(costs, default=10) * 1.2
    axes.set_xlim(low, high)
    if limit:
        axes.axvspan(limit, high, color=RED, alpha=0.06, linewidth=0)
    # A narrow range would make noise look like a difference.
    bottom, top = axes.get_ylim() if shown else (0, 1)
    axes.set_ylim(max(0, bottom - 0.02), top + 0.02)
    ticks = range(1, 10) if high < 5 * low else (1, 2, 5) if high < 1000 * low else (1,)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=ticks))
    axes.xaxis.set_major_formatter("{x:,.12g}" if timed else ticker.EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(alpha=0.25)
    cost = "Latency in µs" if timed else f"{choice.unit.capitalize()} under emulation (not a time)"
    axes.set_xlabel(f"{cost} on the slowest input")
    axes.set_ylabel(f"Average precision on {choice.scored_on}")
    verdict = f"{choice.best.name} is the best" if choice.best else "Nothing fits"
    within = f" within {choice.budget_text}" if choice.budget_text else ""
    place = f"Code for {choice.target}, run on {choice.executed_on}"
    axes.set_title(f"{verdict}{within}\n{place}", loc="left", fontsize=11)
