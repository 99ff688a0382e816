"""Topic names and qualities of service, each named once."""

from rclpy.qos import DurabilityPolicy, QoSProfile

IMAGE = 'image'
GROUND_TRUTH = 'ground_truth'
ODOMETRY = 'odom'
TF = 'tf'
TF_STATIC = 'tf_static'
GATED_IMAGE = 'gate/image'
FRAME_REQUESTS = 'gate/tickets'
HYPOTHESES = 'hypotheses'
FUSED = 'fused'
POSE = 'pose'
INITIAL_POSE = 'initialpose'
AMCL_POSE = 'amcl_pose'
NAVIGATION = 'navigation'
SELECTION = 'selection'
MATCHES = 'matches'
OUTCOME = 'outcome'
STATISTICS = 'statistics'
DIAGNOSTICS = '/diagnostics'
RELOCALIZE = 'relocalize'
FINISH = 'finish'


def latched(depth: int = 1) -> QoSProfile:
    """Give the profile of a topic whose latest messages also reach late joiners."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def stream(depth: int = 32, *, lossless: bool = False) -> QoSProfile:
    """Give the profile of a per-frame topic. Latching means that slow discovery loses nothing."""
    return latched(depth) if lossless else QoSProfile(depth=depth)
