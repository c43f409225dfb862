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

from jts.core.result import TestResult
from jts.study.power import PowerResult, SampleSize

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
    ax.set_ylabel("labellings")
    ax.legend(frameon=False)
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
        for (row, column), value in np.ndenumerate(values):
            colour = "white" if image.norm(value) > 0.6 else "black"
            text = f"{value:.0f}" if abs(value) >= 10 else f"{value:.2g}"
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
        names = [line.get_label() for line in ax.lines]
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
        where = {"transform": ax.get_yaxis_transform(), "va": "center", "size": "small"}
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
