"""An exact model of any small env, from its own `step`.

The env is put in each state that it can reach, and `step` is run once for each outcome of its random draws.
`explorer.explore` is the entry, and these are its stages:

1. `layers` takes out the wrappers that only keep accounts, and `runner` takes charge of what is left.
2. `starts` enumerates `reset`, and `counters` finds the attributes that count steps, from a short real run.
3. `search` goes breadth first over the states. `size_limits` stops it if they have no end.
4. `validation/` checks the result. `audit` orders the checks: `verification` repeats steps, plays real episodes and
   compares merged states (those on a `shortlist`, if there are too many), and `held_numbers` tries a held number at
   each value that could matter.
5. `assembly` makes the arguments of `MDP`, after `bisimulation` has merged the states that are equivalent.

The runner turns one call of the env into `arrivals`. It stands on `observations` and on two packages:

- `draws/` is about randomness. The env's `generator` walks the `branches` of a call, a `uniform` draw branches when it
  is compared, `loops` solves a loop that draws until it is satisfied, and `guards` refuse all other randomness.
- `state/` is about memory. `reachable` finds every object that the env and its `own_code` can reach, and `kinds` says
  how to read and write each type. `changes` takes all of them as constant until a `watch` sees one change. That one
  becomes a variable, and the exploration begins again. `snapshots` capture and restore the variables.

A variable is *kept* if it is part of the state. It is *held* if it is put back to its first value before each step,
because the user's `ignore` names it or because it only counts steps. Every refusal is one of `refusals`.

What the checks cover, at the most: 2,000 of the search's calls are repeated in the opposite order, and 1,000 real steps
are played. A held number is tried in every state, for every action, at each value with which the env compares it, which
is a proof for a count of the steps. Other merged states are compared nearest first, for 10,000 calls and eight more for
each outcome in the model. If some remain, as many calls again go to the shortlist, and 10,000 to random episodes.
"""
