"""The relay node: odometry for robot_localization's filter, but only once that has had a fix.

The filter starts from the first message that it gets, and publishes the transform from map to odom
from then on. If that message were odometry, the transform would put the robot at the origin.
"""

import sys
from typing import Any

from nav_msgs.msg import Odometry

from vpr_complement.ros import topics
from vpr_complement.ros.node import TICK, Health, LeanNode, every, report_health, run_node
from vpr_complement.ros.subscriptions import AdaptiveSubscription

_DEPTH = 50


class RelayNode(LeanNode):
    """Passes odometry on after the filter's first estimate, and waits again if the filter goes."""

    def __init__(self, **options: Any) -> None:
        super().__init__('relay', **options)
        self._out = self.create_publisher(Odometry, topics.EKF_ODOMETRY, topics.stream(_DEPTH))
        self._odometry = AdaptiveSubscription(
            self, topics.ODOMETRY, [Odometry], self._on_odometry, _DEPTH, raw=True
        )
        self._filters: set[bytes] = set()
        """The identities of the publishers of estimates. A restarted filter has a new one."""
        self._estimates: Any = None
        """The subscription to the filter's estimates, while the first one is waited for."""
        self._has_fix = False
        every(self, TICK, self._look)
        report_health(self, self._health)

    def change_map(self) -> bool:
        """Carry on, since odometry has nothing to do with the map."""
        return True

    def _look(self) -> None:
        found = self.get_publishers_info_by_topic(topics.EKF_ESTIMATE)
        filters = {bytes(each.endpoint_gid) for each in found}
        if not filters or filters - self._filters:
            self._has_fix = False
        self._filters = filters
        if self._has_fix and self._estimates is not None:
            self.destroy_subscription(self._estimates)
            self._estimates = None
        elif not self._has_fix and self._estimates is None:
            self._estimates = self.create_subscription(
                Odometry, topics.EKF_ESTIMATE, self._on_estimate, topics.stream(1), raw=True
            )

    def _on_estimate(self, _: bytes) -> None:
        self._has_fix = True

    def _on_odometry(self, data: bytes) -> None:
        if self._has_fix:
            self._out.publish(data)

    def _health(self) -> Health:
        problems = [self._odometry.problem] if self._odometry.problem else []
        if not (self._odometry.publishers or problems):
            problems.append(f'nobody publishes {self._odometry.name}')
        if not self._has_fix:
            problems.append('the EKF has had no fix yet, so there is no transform from the map')
        return Health(problems, {'relaying': self._has_fix})


def main() -> int:
    """Run the node."""
    return run_node(lambda _: RelayNode())


if __name__ == '__main__':
    sys.exit(main())
