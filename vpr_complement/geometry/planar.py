"""Chaining poses that have a heading but no roll or pitch, such as a base and its camera."""

import math

from vpr_complement.core.records import IDENTITY, Pose
from vpr_complement.geometry.poses import wrap


def compose(parent: Pose, child: Pose) -> Pose:
    """Give the child's pose in the world, from its pose in the parent's frame.

    If the parent's heading is unknown, so is the direction of the offset, which is then left out.
    """
    if child == IDENTITY or math.isnan(parent.yaw):
        return parent
    cos, sin = math.cos(parent.yaw), math.sin(parent.yaw)
    x, y = parent.x + cos * child.x - sin * child.y, parent.y + sin * child.x + cos * child.y
    return Pose(x, y, parent.z + child.z, wrap(parent.yaw + child.yaw))


def inverse(pose: Pose) -> Pose:
    """Give the parent's pose in the child's frame."""
    cos, sin = math.cos(pose.yaw), math.sin(pose.yaw)
    return Pose(-cos * pose.x - sin * pose.y, sin * pose.x - cos * pose.y, -pose.z, -pose.yaw)
