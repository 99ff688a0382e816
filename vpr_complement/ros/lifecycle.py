"""A lifecycle node that outlives whatever a manager asks of it."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from vpr_complement.core.errors import VprError
from vpr_complement.ros.launch.watchdog import STATE_FOLDER
from vpr_complement.ros.node import LeanNode


class ManagedNode(LeanNode, LifecycleNode):
    """Answers an invalid transition with a failure, and returns to its state after a restart.

    Nav2's manager sends transitions without looking at the state, and rclpy raises on an invalid
    one. Nor does the manager notice the restart of a node that keeps no bond.
    """

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__(name, **options)
        self.refusal = ''
        """Why the node could not be configured, if it could not."""
        folder = os.environ.get(STATE_FOLDER)
        self._state_file = Path(folder) / f'{self.get_name()}.state' if folder else None
        for service in self.services:
            if service.srv_type is ChangeState:
                service.callback = partial(self._change_state, service.callback)

    @property
    def state(self) -> str:
        """The label of the lifecycle state."""
        return self._state_machine.current_state[1]

    def start(self, *, autostart: bool) -> None:
        """Go to the state in which a manager left this node, or else activate it if asked to."""
        goal = 'active' if autostart else 'unconfigured'
        if self._state_file and self._state_file.exists():
            goal = self._state_file.read_text()
        if goal == 'finalized':
            self.trigger_shutdown()
        elif goal in ('inactive', 'active'):
            if self.trigger_configure() != TransitionCallbackReturn.SUCCESS:
                raise VprError(self.refusal)
            if goal == 'active':
                self.trigger_activate()

    def on_configure(self, state: Any) -> TransitionCallbackReturn:
        """Call `load`. If that fails, keep the reason, which rclpy would throw away."""
        try:
            self.load()
        except Exception as error:
            self.refusal = str(error) if isinstance(error, VprError | OSError) else repr(error)
            return TransitionCallbackReturn.FAILURE
        self.refusal = ''
        return TransitionCallbackReturn.SUCCESS

    def load(self) -> None:
        """Get ready to be activated."""
        raise NotImplementedError

    def _change_state(self, change: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
        try:
            response = change(request, response)
        except RuntimeError:
            response.success = False
            self.get_logger().warning(
                f'there is no transition {request.transition.id} from the state {self.state}'
            )
        if response.success and self._state_file:
            try:
                self._state_file.write_text(self.state)
            except OSError as error:  # A full disk must not stop the node.
                self.get_logger().warning(f'cannot note the state for a restart: {error}')
        return response
