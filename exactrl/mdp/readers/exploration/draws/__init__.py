"""Random draws: those of `np_random` are enumerated, and all others are refused."""
