"""Blackjack."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from gymnasium.spaces import Discrete, Tuple

from exactrl import checks
from exactrl.envs.families.random_parts import instance_generator
from exactrl.mdp import MDP

_CARDS = {card: (4 if card == 10 else 1) / 13 for card in range(1, 11)}  # an ace is 1
_ENDINGS = {-1.0: "loss", 0.0: "draw", 1.0: "win", 1.5: "win with a natural"}
_NATURAL = 22  # the rank of 21 in two cards, where the rules tell it from any other 21


def blackjack(natural: bool = False, sab: bool = True, instance_seed: int = 0) -> MDP:
    """Can the agent tell which action is better, when luck decides nearly all of each episode?

    Gymnasium's `Blackjack-v1`, with its actions (0 sticks, 1 hits), its defaults and its observations: the player's
    sum, the dealer's card, and whether the player has a usable ace. The deck is infinite, so the dealer's hidden card
    is drawn only when it is needed. A state is named by its observation, followed by "natural" where that counts.
    The game ends in a state for each result, whose observation is `(0, 0, 0)`.

    Args:
        natural: Whether winning with 21 in the first two cards pays 1.5. `sab` overrides it.
        sab: The rule of Sutton and Barto: such a hand wins, unless the dealer has one too.
        instance_seed: Changes nothing.
    """
    natural, sab = checks.flag("natural", natural), checks.flag("sab", sab)
    instance_generator(instance_seed)

    def step(state: Any, action: str) -> Iterator[tuple[float, Any, float, bool]]:
        total, shown, usable, *is_natural = state
        if action == "hit":
            for card, chance in _CARDS.items():
                new_total, new_usable = _with_card(total, usable, card)
                yield (
                    (chance, "loss", -1.0, True)
                    if new_total > 21
                    else (chance, (new_total, shown, new_usable), 0, False)
                )
            return
        for rank, chance in _dealer_ranks(*_with_card(0, 0, shown), 1).items():
            reward = float((total > min(rank, 21)) - (total < min(rank, 21)))
            if is_natural:
                reward = float(rank != _NATURAL) if sab else 1.5 * reward
            yield chance, _ENDINGS[reward], reward, True

    deals: Any = Counter()
    for shown, first, second in itertools.product(_CARDS, repeat=3):
        total, usable = _with_card(*_with_card(0, 0, first), second)
        mark = ["natural"] if total == 21 and (sab or natural) else []
        deals[total, shown, usable, *mark] += _CARDS[shown] * _CARDS[first] * _CARDS[second]
    mdp = MDP.from_function(step, dict(sorted(deals.items())), ["stick", "hit"])
    seen = [name[:3] if isinstance(name, tuple) else (0, 0, 0) for name in mdp.state_names or ()]
    return mdp.with_observations(seen, Tuple([Discrete(32), Discrete(11), Discrete(2)]))


def _with_card(total: int, usable: int, card: int) -> tuple[int, int]:
    """The sum of a hand after one more card, and whether it counts an ace as 11."""
    low = total - 10 * usable + card
    return (low + 10, 1) if (usable or card == 1) and low <= 11 else (low, 0)


@functools.cache
def _dealer_ranks(total: int, usable: int, cards: int) -> dict[int, float]:
    """The chances of what the dealer, who draws to 17, ends with. A bust ranks 0. `cards` is counted up to 3."""
    if total >= 17:
        return {0 if total > 21 else _NATURAL if (total, cards) == (21, 2) else total: 1.0}
    ranks: Any = Counter()
    for card, chance in _CARDS.items():
        for rank, later in _dealer_ranks(*_with_card(total, usable, card), min(cards + 1, 3)).items():
            ranks[rank] += chance * later
    return ranks
