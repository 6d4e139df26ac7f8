"""The plot of a small MDP, with a policy and its values."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D

from exactrl.arrays import Floats
from exactrl.envs.pictures.arrows import RADIUS, Arrows
from exactrl.envs.pictures.diagram import MOST_STATES, Diagram, in_plane
from exactrl.envs.pictures.grid import GridDiagram, diagram_of
from exactrl.envs.pictures.layout import label, state_labels
from exactrl.exact import evaluate, solve
from exactrl.exact.policies import Policy, read_policy, require_model
from exactrl.mdp import MDP

_VALUE_COLOURS = LinearSegmentedColormap.from_list("value", ["#ffffff", "#fff0b3", "#ffc145"]).with_extremes(
    bad="#e4e7eb"
)
_ACTION_COLOURS = to_rgba_array(
    [
        *(f"tab:{name}" for name in ("blue", "red", "green", "purple", "orange", "cyan", "pink", "brown", "olive")),
        "navy",
    ]
)
_SEVERAL, _UNUSED = "#70757d", "#c9ced6"
_MOST_NOTES, _NOTE_HEIGHT = 30, 0.16


def plot_mdp(mdp: MDP, policy: Policy | None = None, *, ax: Axes | None = None, criterion: Any = None) -> Axes:
    """Draw a grid world, or any model of up to 1000 states, with a policy and its exact values.

    Each disc shows a state's value, under its name or a short observation. A start state has a thick rim, and a
    terminal state has a double rim.
    Each step of the policy is an arrow in the colour of its action, and a likelier step has a thicker arrow. Steps that
    the policy never takes are faint. Where there is room, an arrow is labelled with its probability and its reward.
    If there are many hundreds of arrows, only the likeliest are drawn.

    A grid world is drawn as its map, with an arrow for each action that the policy takes.

    Args:
        mdp: The model, as from `model_of(env)`.
        policy: A policy in any form that `evaluate` takes. By default the optimal policy is drawn.
        ax: The axes to draw on. None makes a new figure of a size that suits the model.
        criterion: As for `solve`. Under "average", each state shows its bias in place of its value.

    Returns:
        The axes. Save them with `.figure.savefig(path)`.

    Raises:
        ValueError: If the model has more than 1000 states and is not a grid world.
    """
    require_model(mdp)
    if mdp.n_states > MOST_STATES and mdp.grid is None:
        raise ValueError(f"a plot can show {MOST_STATES} states, and this model has {mdp.n_states:,}")
    if policy is None:
        best = solve(mdp, criterion=criterion)
        values, table, title = best.V, best.policy, "The optimal policy"
        value = best.value
    else:
        found = evaluate(mdp, policy, criterion=criterion)
        values, table, title = found.V, read_policy(mdp, policy), "The policy"
        value = found.value

    diagram = diagram_of(mdp)
    if ax is None:
        width, height = np.maximum(diagram.inches(11, 7.5), (4.5, 1)) + np.array([0.3, 0.9])
        ax = plt.figure(figsize=(width, height), layout="none").add_axes((0, 0.5 / height, 1, 1 - 0.9 / height))
    ax.set_title(f"{title}: {'gain' if criterion == 'average' else 'value'} {value:.4g}", size=11)
    diagram.attach(ax)
    states = diagram.acting if isinstance(diagram, GridDiagram) else np.arange(mdp.n_states)
    finite = np.ma.masked_invalid(values)  # where episodes may never end, a value is -inf or NaN
    shades = ScalarMappable(Normalize(), _VALUE_COLOURS)
    shades.set_array(finite[states])
    shades.autoscale_None()
    numbers = ["?" if np.isnan(value) else f"{value:.3g}" for value in values[states]]
    if isinstance(diagram, GridDiagram):
        fits = diagram.write(diagram.points[states], numbers, min(0.2, 0.85 / max(map(len, numbers))))
    elif fits := diagram.write_labels(diagram.points - (0, 0.07), numbers, 0.22):
        diagram.write_labels(diagram.points + np.array([0, 0.18]), state_labels(mdp), 0.15, alpha=0.7)
    if not fits:
        ax.figure.colorbar(shades, ax=ax, label="value", shrink=0.6, fraction=0.12, pad=0.01, panchor=False)
    diagram.draw_states(shades.to_rgba(finite))
    if isinstance(diagram, GridDiagram):
        diagram.draw_policy(table, 0.27 if fits else 0.0)
    else:
        arrows = Arrows.under(mdp, table)
        _draw_policy(diagram, arrows)
        _write_notes(diagram, arrows)
    return ax


def _draw_policy(diagram: Diagram, arrows: Arrows) -> None:
    every, n_states = diagram.arrows, diagram.mdp.n_states
    assert every is not None
    unused = ~np.isin(every.sources * n_states + every.targets, arrows.sources * n_states + arrows.targets)
    diagram.draw_arrows(Arrows._make(column[unused] for column in every), _UNUSED)

    used = np.unique(arrows.actions[arrows.actions >= 0])
    colours = np.tile(to_rgba_array(_SEVERAL), (diagram.mdp.n_actions + 1, 1))  # the last is for action -1
    if len(used) <= len(_ACTION_COLOURS):
        # An action keeps its colour from plot to plot, unless there are too many for that.
        own = used if diagram.mdp.n_actions <= len(_ACTION_COLOURS) else np.arange(len(used))
        colours[used] = _ACTION_COLOURS[own]
        named = diagram.mdp.action_names
        names = {action: f"action {action}" if named is None else label(named[action], 20) for action in used}
        names |= {-1: "several"} if -1 in arrows.actions else {}
        keys = [Line2D([], [], color=colours[action], linewidth=2.5) for action in names]
        place: dict[str, Any] = {
            "loc": "upper center",
            "bbox_to_anchor": (0.5, 0),
            "borderaxespad": 0,
            "handlelength": 1.2,
        }
        legend = diagram.ax.legend(keys, names.values(), ncols=6, frameon=False, fontsize=9, columnspacing=1.2, **place)
        plt.setp(legend.texts, parse_math=False)
    diagram.draw_arrows(arrows, colours[arrows.actions])


def _write_notes(diagram: Diagram, arrows: Arrows) -> None:
    """Probabilities and rewards on the arrows if all of them fit, or else the rewards alone if those do."""
    chances = [f"{chance:.2g}" if chance < 0.995 else "" for chance in arrows.probabilities]
    rewards = [f"{reward:+.3g}" if reward else "" for reward in arrows.rewards]
    for notes in ([", ".join(filter(None, both)) for both in zip(chances, rewards, strict=True)], rewards):
        texts = list(filter(None, notes))
        if len(texts) > _MOST_NOTES:
            continue
        if (spots := _free_spots(diagram.points, diagram.curves(arrows)[np.flatnonzero(notes)], texts)) is not None:
            box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0, "alpha": 0.85}
            diagram.write(spots, texts, _NOTE_HEIGHT, bbox=box)
            return


def _free_spots(discs: Floats, curves: Any, texts: list[str]) -> Floats | None:
    """For each text a spot near the middle of its curve, or beyond a loop, where it covers nothing. None if not."""
    centres, halves = discs, np.full(discs.shape, 0.85 * RADIUS)  # boxes that are taken
    for curve, text in zip(curves, texts, strict=True):
        half = _NOTE_HEIGHT * np.array([0.27 * len(text), 0.65])
        candidates = in_plane(curve[[10, 9, 11, 8, 12, 7, 13, 6, 14, 5, 15, 4, 16]])
        if abs(curve[-1] - curve[0]) < RADIUS:
            outward = curve[10] - (curve[0] + curve[-1]) / 2
            candidates = candidates[:1] + in_plane(outward / abs(outward)) * (half + 0.03)
        free = (np.abs(candidates[:, None] - centres) >= halves + half).any(axis=2).all(axis=1)
        if not free.any():
            return None
        centres, halves = np.vstack([centres, candidates[free.argmax()]]), np.vstack([halves, half])
    return centres[len(discs) :]
