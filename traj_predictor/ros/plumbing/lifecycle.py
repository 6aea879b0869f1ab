"""Lifecycle node base class that reports the cause of a failed transition."""

from collections.abc import Callable
from typing import Any

from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn

from traj_predictor.core.errors import format_error


class ManagedNode(LifecycleNode):
    """Subclasses override `configure`, `activate`, `deactivate` and `clean_up`, which may raise.

    Shutdown calls `deactivate` if the node is active, and then `clean_up`.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.is_active = False
        self._failure: Exception | None = None
        service = self._service_change_state
        service.callback = self._wrap_change_state(service.callback)

    def configure(self) -> None: ...

    def activate(self) -> None: ...

    def deactivate(self) -> None: ...

    def clean_up(self) -> None:
        """Release resources. May be called on a node that was never configured."""

    def start(self) -> None:
        """Configure and activate the node, re-raising the exception of a failed transition."""
        for trigger in (self.trigger_configure, self.trigger_activate):
            trigger()
            if self._failure:
                raise self._failure

    def on_configure(self, _: object) -> TransitionCallbackReturn:
        return self._run_transition(self.configure)

    def on_activate(self, _: object) -> TransitionCallbackReturn:
        result = self._run_transition(self.activate)
        self.is_active = self._failure is None
        return result

    def on_deactivate(self, _: object) -> TransitionCallbackReturn:
        self.is_active = False
        return self._run_transition(self.deactivate)

    def on_cleanup(self, _: object) -> TransitionCallbackReturn:
        return self._run_transition(self.clean_up)

    def on_shutdown(self, state: object) -> TransitionCallbackReturn:
        if self.is_active:
            self.on_deactivate(state)
        return self.on_cleanup(state)

    def destroy_node(self) -> None:
        self.on_shutdown(None)
        super().destroy_node()

    def _run_transition(self, hook: Callable[[], None]) -> TransitionCallbackReturn:
        self._failure = None
        try:
            hook()
        except Exception as error:  # noqa: BLE001 - rclpy would discard it without logging.
            self._failure = error
            if self.executor:  # Without an executor, `start` re-raises the error.
                self.get_logger().error(format_error(error))
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _wrap_change_state(
        self, change_state: Callable[[Any, Any], Any]
    ) -> Callable[[Any, Any], Any]:
        """Catch the error that rclpy raises for an invalid transition, which would be fatal."""

        def handle_request(request: Any, response: Any) -> Any:
            try:
                return change_state(request, response)
            except RuntimeError as error:
                self.get_logger().error(f"cannot change state: {error}")
                return response

        return handle_request
