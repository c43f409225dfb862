"""Matplotlib figures. Each function draws on `ax`, or on a new figure, and returns the axes.

Needs the `plot` extra.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Patch, Rectangle

from jts.analyses.explanation.result import Explanation
from jts.analyses.pairwise import PairwiseResult
from jts.analyses.power import PowerResult, SampleSize
from jts.resampling.result import TestResult

MAIN, ACCENT, QUIET = "#2a6fb0", "#c8442b", "#a9b1ba"


def null_distribution(result: TestResult, ax: Axes | None = None) -> Axes:
    """A histogram of the statistic under relabelling, with the observed value as a line."""
    if np.ndim(result.pvalue):
        raise ValueError("result holds many tests. Pick one: jax.tree.map(lambda a: a[i], result).")
    ax = _axes(ax)
    null = np.asarray(result.null_distribution, float)
    null = null[np.isfinite(null)]
    ax.hist(null, bins=_bin_edges(null), color=QUIET, label="relabelled")
    relation = "≤" if result.at_floor and not result.exact else "="
    label = f"observed, p {relation} {result.pvalue:.2g}"
    ax.axvline(float(result.statistic), color=ACCENT, label=label)
    ax.set_xlabel(result.name, **_verbatim([result.name]))
    ax.set(ylabel="labellings", ylim=(0, 1.25 * ax.get_ylim()[1]))
    ax.legend(loc="upper center", edgecolor="none", framealpha=1)
    return ax


def explanation(
    result: Explanation, ax: Axes | None = None, *, top: int = 10, alpha: float = 0.05
) -> Axes:
    """A bar for each of the `top` columns, and for each significant pair, strongest first.

    A column's bar is its KS distance, and a pair's the change in its correlation.
    """
    rows = [
        (str(result.columns[j]), result.effect_sizes[j], result.pvalues[j], MAIN)
        for j in result.ranking[:top].tolist()
    ]
    changes = np.abs(np.diff(result.pair_correlations))[:, 0]
    rows += [
        (f"{first} & {second}", change, pvalue, ACCENT)
        for (first, second), change, pvalue in zip(
            result.pairs[: top // 2], changes, result.pair_pvalues, strict=False
        )
        if pvalue <= alpha
    ]
    names, sizes, pvalues, colours = zip(*rows, strict=True)
    ax = _axes(ax, (6.5, 1.3 + 0.28 * len(rows)))
    shown = [colour if p <= alpha else QUIET for colour, p in zip(colours, pvalues, strict=True)]
    bars = ax.barh(range(len(rows)), np.array(sizes), color=shown)
    ax.bar_label(bars, [f"p = {p:.2g}" for p in pvalues], padding=3, size="small")
    _label_ticks(ax.yaxis, names)
    meanings = {
        MAIN: "column: KS distance",
        ACCENT: "pair: change in correlation",
        QUIET: f"adjusted p > {alpha}",
    }
    handles = [Patch(color=key, label=text) for key, text in meanings.items() if key in shown]
    ax.legend(
        handles=handles, frameon=False, ncols=3, fontsize="small", columnspacing=1,
        loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0,
    )  # fmt: skip
    ax.set(xlabel="effect size", xlim=(0, 1.25 * max(*sizes, 0.01)), ylim=(len(rows) - 0.4, -0.6))
    return ax


def pairwise(result: PairwiseResult, ax: Axes | None = None, *, alpha: float = 0.05) -> Axes:
    """A heat map of the distances, with the pairs that the test cannot tell apart hatched."""
    ax = heat_map(result.distance, result.labels, result.labels, ax, label=result.distance_name)
    for row, column in np.argwhere(~(np.asarray(result.adjusted_pvalue) <= alpha)):
        corner = (column - 0.5, row - 0.5)
        ax.add_patch(Rectangle(corner, 1, 1, fill=False, hatch="///", color=QUIET, linewidth=0))
    ax.set_title(f"hatched: no difference found (Holm-adjusted p > {alpha})", size="small")
    return ax


def heat_map(
    values: Any,
    row_labels: Sequence[Any],
    column_labels: Sequence[Any],
    ax: Axes | None = None,
    *,
    label: str = "",
    limits: tuple[float, float] | None = None,
) -> Axes:
    """A matrix as coloured cells, with the numbers written in while they fit."""
    values = np.asarray(values, float)
    ax = _axes(ax, (2.6 + 0.5 * min(values.shape[1], 14), 1.6 + 0.42 * min(len(values), 14)))
    low, high = limits or (None, None)
    image = ax.imshow(values, cmap="Blues", vmin=low, vmax=high, aspect="auto")
    ax.figure.colorbar(image, ax=ax).set_label(label, **_verbatim([label]))
    _label_ticks(ax.yaxis, row_labels)
    _label_ticks(ax.xaxis, column_labels, slant=True)
    if max(values.shape) <= 14:
        largest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
        decimals = int(np.clip(1 - np.floor(np.log10(largest * 0.999)), 0, 6))
        shades = np.asarray(image.norm(values))
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if shades[row, column] > 0.6 else "black"
            text = f"{value:z.{decimals}f}"
            ax.text(column, row, text, ha="center", va="center", color=colour, size="x-small")
    return ax


def power_curve(
    studies: SampleSize | Sequence[PowerResult], ax: Axes | None = None, *, label: str = ""
) -> Axes:
    """Power against rows, with its 95% band. Call it again on the same axes to compare tests."""
    ordered = sorted(studies.studies if isinstance(studies, SampleSize) else studies, key=_rows)
    ax = _axes(ax)
    sizes = list(map(_rows, ordered))
    (line,) = ax.plot(sizes, [study.power for study in ordered], marker="o", label=label)
    low, high = np.array([study.interval for study in ordered]).T
    ax.fill_between(sizes, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
    ax.set(xlabel="rows in each sample", ylabel="power", ylim=(0, 1.02))
    if label:
        names = [str(line.get_label()) for line in ax.lines]
        for text in ax.legend(ax.lines, names, frameon=False).get_texts():
            text.set(**_verbatim(names))
    return ax


def divergences(
    samples: Mapping[Any, Any],
    yardsticks: Mapping[Any, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A box of divergence samples for each label, with known divergences as dashed lines."""
    ax = _axes(ax, (max(5.5, 2.5 + 0.25 * len(samples)), 3.8))
    ax.boxplot(
        [np.ravel(values) for values in samples.values()],
        positions=range(len(samples)),
        medianprops={"color": ACCENT},
        flierprops={"markersize": 2, "markeredgecolor": QUIET},
    )
    _label_ticks(ax.xaxis, list(samples), slant=True)
    for name, value in (yardsticks or {}).items():
        ax.axhline(float(value), color=MAIN, linestyle="--", linewidth=0.8)
        where: Any = {"transform": ax.get_yaxis_transform(), "va": "center", "size": "small"}
        ax.text(1.01, float(value), str(name), color=MAIN, **where, **_verbatim([name]))
    ax.set_ylabel("divergence")
    return ax


def _rows(study: PowerResult) -> int:
    return study.n


def _axes(ax: Axes | None, size: tuple[float, float] = (5.5, 3.4)) -> Axes:
    return plt.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def _bin_edges(values: np.ndarray) -> Any:
    """About 30 bins, each spanning equally many steps, so that counts do not look like a comb."""
    steps = np.diff(np.unique(values))
    if not len(steps) or np.ptp(values) > 1000 * steps.min():
        return 30
    width = steps.min() * np.ceil(np.ptp(values) / steps.min() / 30)
    return np.arange(values.min() - steps.min() / 2, values.max() + width, width)


def _label_ticks(axis: Any, labels: Sequence[Any], slant: bool = False) -> None:
    texts = [str(label) for label in labels]
    crowded = slant and max(map(len, texts)) > 4 and len(texts) > 3
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(range(len(texts)), texts, **style, **_verbatim(texts))


def _verbatim(labels: Sequence[Any]) -> dict[str, Any]:
    """Text settings that show names as typed: no math markup, and fonts that have the letters."""
    families = list(plt.rcParams["font.family"])
    default = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    missing = set(map(ord, "".join(map(str, labels)))) - default.get_charmap().keys() - {ord("\n")}
    for font in font_manager.fontManager.ttflist:
        if not missing:
            break
        found = missing & FT2Font(font.fname).get_charmap().keys()
        if found and "Last Resort" not in font.name:
            families.append(font.name)
            missing -= found
    return {"parse_math": False, "usetex": False, "fontfamily": families}
