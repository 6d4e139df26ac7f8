"""The picture of a diagnosis."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from exactrl.debugging.probe import NAMES

_EXACT, _BAND, _AGENT, _PREDICTED = "#2f3640", "#dfe4ea", "tab:blue", "tab:red"


def plot_values(values: Any, title: str, notes: Sequence[str], ax: Axes | None) -> Axes:
    """A row for each state, with its exact, learnt and predicted `Values` and its tolerance. The notes go below."""
    if ax is None:
        ax = plt.subplots(figsize=(7.5, 5.5), layout="constrained")[1]
    text = "\n".join(textwrap.fill(note, 92) for note in notes)
    ax.set_title(title, loc="left", fontweight="bold")
    if values is None:
        ax.set_axis_off()
        ax.text(0, 0.95, text, va="top", fontsize=9, parse_math=False)
        return ax

    (exact, agent, predicted, tolerance), rows = values, np.arange(len(NAMES))
    ax.barh(rows, 2 * tolerance, 0.7, exact - tolerance, color=_BAND, label="tolerance")
    ax.hlines(rows, exact, agent, color=_AGENT, linewidth=1)
    ax.plot(exact, rows, "|", color=_EXACT, markersize=11, markeredgewidth=2, label="exact")
    if predicted is not None:
        moved = np.abs(predicted - exact) > tolerance / 2
        ring = {"color": _PREDICTED, "markersize": 11, "markeredgewidth": 1.5, "fillstyle": "none"}
        ax.plot(predicted[moved], rows[moved], "o", label="with the bug" if moved.any() else None, **ring)  # type: ignore[arg-type]
    ax.plot(agent, rows, "o", color=_AGENT, markersize=5, label="agent")
    ax.use_sticky_edges = False
    ax.set(yticks=rows, yticklabels=NAMES, ylim=(len(rows) - 0.4, -0.6), xlabel="value of the state")
    for state in values.wrong_states():
        ax.get_yticklabels()[state].set(color=_PREDICTED, fontweight="bold")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="best", fontsize=9)
    below = {"xycoords": ("axes fraction", ax.xaxis.label), "xytext": (0, -8), "textcoords": "offset points"}
    ax.annotate(text, (0, 0), va="top", fontsize=9, parse_math=False, **below)  # type: ignore[arg-type]
    return ax
