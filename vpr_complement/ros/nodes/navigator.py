"""The navigator node: hands our pose to a navigation stack."""

import math
import sys
import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from std_srvs.srv import Trigger

from vpr_complement.core.stamps import stamp_of
from vpr_complement.localization.navigation import Relocalizer
from vpr_complement.ros import topics
from vpr_complement.ros.codecs import statuses
from vpr_complement.ros.codecs.messages import fix_message
from vpr_complement.ros.node import Health, LeanNode, declare, report_health, run_node
from vpr_complement.ros.parameters import RecoveryParameters
from vpr_complement.ros.subscriptions import AdaptiveSubscription
from vpr_complement.sources.truth.pose_messages import position_of


class NavigatorNode(LeanNode):
    """A shell around `Relocalizer`."""

    def __init__(self, **options: Any) -> None:
        super().__init__('navigator', **options)
        self._when_lost = declare(self, RecoveryParameters).relocalize_when_lost
        self._frame_id = self.graph.open_map().frame_id
        self._relocalizer = Relocalizer()
        self._answered_at, self._sent = -math.inf, 0
        posed = PoseWithCovarianceStamped
        self._initial_poses = self.create_publisher(posed, topics.INITIAL_POSE, topics.stream(1))
        self._status = self.create_publisher(DiagnosticArray, topics.NAVIGATION, topics.latched())
        self.listen(topics.SELECTION, self._on_selection, topics.latched(8))
        AdaptiveSubscription(self, topics.AMCL_POSE, [posed], self._on_amcl_pose, 1)
        self.create_service(Trigger, topics.RELOCALIZE, self._on_relocalize)
        report_health(self, lambda: Health([], {'initial_poses': self._sent}))

    def _on_amcl_pose(self, message: Any) -> None:
        self._relocalizer.heard(position_of(message))  # type: ignore[arg-type]

    def _on_selection(self, message: DiagnosticArray) -> None:
        self._answered_at = time.monotonic()
        lost = self._relocalizer.observe(stamp_of(message), statuses.decode_answer(message).fix)
        asked = self._when_lost or statuses.values_of(message.status[0])['relocalize_when_lost']
        if lost and asked:
            self.get_logger().warning(
                f'the localiser is lost: {self._relocalize() or "relocalised"}'
            )

    def _on_relocalize(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        refusal = self._relocalize()
        response.success, response.message = not refusal, refusal or 'sent an initial pose'
        return response

    def _relocalize(self) -> str:
        offer = self._relocalizer.offer(time.monotonic() - self._answered_at)
        if isinstance(offer, str):
            return offer
        self._initial_poses.publish(fix_message(offer[0], self._frame_id, offer[1]))
        self._sent += 1
        status = statuses.status('navigation', {'initial_poses': self._sent})
        self._status.publish(statuses.array(offer[0], status))
        return ''


def main() -> int:
    """Run the node."""
    return run_node(lambda _: NavigatorNode())


if __name__ == '__main__':
    sys.exit(main())
