"""The wrappers through which an agent steps the model. They are on the call stack, wherever the agent keeps them."""

import copy
import dataclasses
import sys
import weakref
from types import FrameType
from typing import Any

from exactrl.scoring.errors import Unscorable
from exactrl.scoring.views import View, common_view, is_env, views_of

_MOST_VIEWS = 256


class SeenWrappers:
    """What an agent has seen of the model, over all the copies that it has stepped."""

    def __init__(self) -> None:
        self._views: list[View] = []
        self._known: weakref.WeakSet[Any] = weakref.WeakSet()
        self._steps_of_envs: dict[tuple[type, str], bool] = {}
        self._refusal = ""

    def note(self, base: Any) -> None:
        """Look at the step of `base` that is under way."""
        outermost = base
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            code = frame.f_code
            if "step" in code.co_name and code.co_argcount:
                caller = frame.f_locals.get(code.co_varnames[0])
                if (key := (type(caller), code.co_name)) not in self._steps_of_envs:
                    self._steps_of_envs[key] = self._is_step_of_env(caller, code.co_name)
                if self._steps_of_envs[key]:
                    outermost = caller
            frame = frame.f_back
        if not self._refusal and outermost not in self._known:
            self._known.add(outermost)
            self._add(outermost)

    def view(self) -> View:
        """The one view that the agent has had. Raises `Unscorable` if there is none."""
        self.condense()
        if self._refusal:
            raise Unscorable(self._refusal)
        return self._views[0]

    def condense(self) -> None:
        """Compare the views, and let go of those that add nothing, so that their copies of the env can be freed."""
        try:
            if self._views:
                common_view(self._views)
        except ValueError as error:
            self._refusal = str(error)
        # Normalisers that agree at first will drift apart.
        drifting = [view for view in self._views[1:] if view.normalisers and view.layers != self._views[0].layers]
        self._views = [] if self._refusal else self._views[:1] + drifting[: _MOST_VIEWS // 2]

    def _add(self, env: Any) -> None:
        try:
            views = views_of(env)
        except Unscorable as error:
            self._refusal = str(error)
            return
        if not self._views:  # the first is kept, and must not keep alive a copy that the agent drops
            views[0] = dataclasses.replace(views[0], base=copy.copy(views[0].base))
        self._views += views
        if len(self._views) > _MOST_VIEWS:
            self.condense()

    def _is_step_of_env(self, caller: Any, method: str) -> bool:
        kind = type(caller)
        if not hasattr(kind, method) or is_env(caller):
            return hasattr(kind, method)
        is_agent = hasattr(kind, "learn") or hasattr(kind, "action_probabilities")
        is_ours = kind.__module__.startswith("exactrl.")
        if hasattr(kind, "step") and hasattr(kind, "reset") and not (is_agent or is_ours):
            self._refusal = f"its {kind.__name__} may change observations, and is no Gymnasium wrapper"
        return False
