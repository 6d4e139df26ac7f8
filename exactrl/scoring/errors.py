"""The refusal to score an agent. A study catches it, and leaves the measure out with its reason."""


class Unscorable(ValueError):
    """An agent has no exact score, for the reason given."""
