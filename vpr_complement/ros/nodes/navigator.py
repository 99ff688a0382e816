"""The navigator node: hands our pose to a navigation stack."""

import math
import sys
import time
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseWithCovarianceStamped
from nav_msgs.msg import Odometry
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from vpr_complement.core.records import Fix, Pose
from vpr_complement.core.stamps import stamp_of
from vpr_complement.localization.navigation import FRESH_SECONDS, Relocalizer
from vpr_complement.localization.sighting import Sighting
from vpr_complement.ros import topics
from vpr_complement.ros.broadcaster import CorrectionBroadcaster
from vpr_complement.ros.codecs import statuses
from vpr_complement.ros.codecs.clouds import decode_hypothesis
from vpr_complement.ros.codecs.messages import fix_message
from vpr_complement.ros.localiser import LocaliserFeed
from vpr_complement.ros.node import TICK, Health, LeanNode, declare, every, report_health, run_node
from vpr_complement.ros.parameters import NavigatorParameters, RecoveryParameters, RunParameters
from vpr_complement.ros.subscriptions import AdaptiveSubscription
from vpr_complement.sources.truth.pose_messages import frame_of, position_of

_UNTAKEN = 3
"""So many initial poses in a row that the localiser has not taken are a fault."""


class NavigatorNode(LeanNode):
    """A shell around `Relocalizer` and, with publish_tf, around `OdometryCorrection`."""

    def __init__(self, **options: Any) -> None:
        super().__init__('navigator', **options)
        self._own = declare(self, NavigatorParameters)
        self._when_lost = declare(self, RecoveryParameters).relocalize_when_lost
        self._map = place_map = self.graph.open_map()
        camera = self.resolve_topic_name(topics.IMAGE)
        self._relocalizer = Relocalizer(
            place_map.places, declare(self, RunParameters).mounting(place_map, camera)
        )
        self._answered_at, self._sent = -math.inf, 0
        self._reported: dict[str, Any] = {}
        self._odometer: AdaptiveSubscription | None = None

        self._initial_poses = self.create_publisher(
            PoseWithCovarianceStamped, topics.INITIAL_POSE, topics.stream(1)
        )
        self._status = self.create_publisher(DiagnosticArray, topics.NAVIGATION, topics.latched())
        self._localiser = LocaliserFeed(self, place_map.frame_id, self._relocalizer, self._advance)
        self._tf = CorrectionBroadcaster(self, place_map.frame_id) if self._own.publish_tf else None
        self.listen(topics.SELECTION, self._on_selection, topics.latched(8))
        self.create_service(Trigger, topics.RELOCALIZE, self._on_relocalize)
        every(self, TICK, self._subscribe_if_needed)
        report_health(self, self._health)

    def _subscribe_if_needed(self) -> None:
        """Subscribe to the busy topics only once there is someone to guide, to save the CPU."""
        needed = self._tf or self._localiser.present or self._initial_poses.get_subscription_count()
        if needed and not self._odometer:
            self._odometer = AdaptiveSubscription(
                self, topics.ODOMETRY, [Odometry], self._on_odometry, 50
            )
            self.create_subscription(PointCloud2, topics.FUSED, self._on_fused, self.frame_qos)
            self.create_subscription(
                PoseWithCovarianceStamped, topics.MEASUREMENT, self._on_measurement, self.frame_qos
            )

    def _on_odometry(self, message: Odometry) -> None:
        position = position_of(message)
        stamp, pose = stamp_of(message), position if isinstance(position, Pose) else None
        self._relocalizer.add_odometry(stamp, pose)
        if self._tf:
            self._tf.add_odometry(stamp, pose, frame_of(message) or '')
        self._advance()

    def _on_selection(self, message: DiagnosticArray) -> None:
        stamp, (answer, values) = stamp_of(message), statuses.decode_answer(message)
        self._answered_at = time.monotonic()
        self._when_lost |= values['relocalize_when_lost']
        self._relocalizer.add_answer(stamp, answer)
        if self._tf and (sighting := Sighting.of(stamp, answer, self._map.places)):
            self._tf.add_sighting(sighting)
        self._advance()

    def _on_fused(self, cloud: PointCloud2) -> None:
        if fused := decode_hypothesis(cloud, self._map):
            self._relocalizer.add_shortlist(stamp_of(cloud), fused)

    def _on_measurement(self, message: PoseWithCovarianceStamped) -> None:
        pose = position_of(message)
        if isinstance(pose, Pose) and frame_of(message) == self._map.frame_id:
            axes = np.array([0, 1, 5])
            planar = np.reshape(message.pose.covariance, (6, 6))[np.ix_(axes, axes)]
            fix = Fix(0, 1.0, True, pose, tuple(planar.ravel().tolist()))
            self._relocalizer.add_measurement(stamp_of(message), fix)
            self._advance()

    def _on_relocalize(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        stale = time.monotonic() - self._answered_at > FRESH_SECONDS
        offer = (
            self._obstacle()
            or ('no frame has been answered in the last two seconds' if stale else '')
            or self._relocalizer.request()
        )
        if isinstance(offer, str):
            response.success, response.message = False, offer
            return response
        self._send(offer, 'it was asked for')
        if not self._localiser.present:
            self._relocalizer.give_up()
        response.success, response.message = True, 'sent an initial pose'
        return response

    def _obstacle(self) -> str:
        """Say why an initial pose would have no effect, if it would have none."""
        if not self._initial_poses.get_subscription_count():
            return f'nobody listens to {self.resolve_topic_name(topics.INITIAL_POSE)}'
        return self._localiser.problem

    def _advance(self) -> None:
        relocalizer = self._relocalizer
        self._report()
        if self._localiser.present and not self._obstacle():
            first = self._own.send_first_pose and self._localiser.settled
            if sighting := relocalizer.due(first=first, when_lost=self._when_lost):
                cause = 'is lost' if relocalizer.localiser_has_pose else 'has no pose'
                again = relocalizer.untaken > 1
                self._send(
                    sighting, 'the last was not taken' if again else f'the localiser {cause}'
                )

    def _send(self, sighting: Sighting, why: str) -> None:
        self._initial_poses.publish(fix_message(sighting.stamp, self._map.frame_id, sighting.fix))
        self._sent += 1
        self._report()
        if self._relocalizer.untaken <= _UNTAKEN:
            x, y, _, yaw = sighting.fix.pose
            where = f'x = {x:.2f} m, y = {y:.2f} m, yaw = {math.degrees(yaw):.0f} degrees'
            self.get_logger().info(f'sent the initial pose {where}, because {why}')

    def _values(self) -> dict[str, Any]:
        verdict = self._relocalizer.witness.verdict
        return {'initial_poses': self._sent, 'verdict': verdict.name.lower()}

    def _report(self) -> None:
        """Publish the verdict and the count of initial poses, if either has changed."""
        if (values := self._values()) != self._reported:
            self._reported = values
            status = statuses.status('navigation', values, self._relocalizer.witness.verdict.value)
            self._status.publish(statuses.array(self.get_clock().now().nanoseconds, status))

    def _health(self) -> Health:
        self._report()
        verdict = self._relocalizer.witness.verdict
        problems = [verdict.value] if verdict.contradicted else []
        if self._localiser.settled:
            problems.append(self._obstacle())
        if self._relocalizer.untaken >= _UNTAKEN:
            problems.append(
                'the localiser does not take the initial poses that it is sent: check that it is '
                'active, and that it has its map, its scans and odometry in TF'
            )
        if self._tf:
            problems.append(self._tf.problem)
        needs_odometry = self._tf or self._localiser.settled
        if needs_odometry and self._odometer and not self._odometer.publishers:
            problems.append(
                f'nobody publishes {self._odometer.name}, so no pose can be carried to the present'
            )
        return Health(list(filter(None, problems)), self._values())


def main() -> int:
    """Run the node."""
    return run_node(lambda _: NavigatorNode())


if __name__ == '__main__':
    sys.exit(main())
