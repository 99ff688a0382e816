"""Topic names and qualities of service, each named once."""

from rclpy.qos import DurabilityPolicy, QoSProfile

IMAGE = 'image'
CAMERA_INFO = 'camera_info'
GROUND_TRUTH = 'ground_truth'
ODOMETRY = 'odom'
TF = 'tf'
TF_STATIC = 'tf_static'
GATED_IMAGE = 'gate/image'
FRAME_REQUESTS = 'gate/tickets'
ALL_REQUESTS = 'gate/frames'
PLAN = 'plan'
HYPOTHESES = 'hypotheses'
FUSED = 'fused'
CANDIDATES = 'candidates'
VERIFICATION = 'verification'
POSE = 'pose'
MEASUREMENT = 'measurement'
PLACES = 'places'
PATH = 'path'
STATE = 'state'
EKF_ODOMETRY = 'odometry/relayed'
EKF_ESTIMATE = 'odometry/global'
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
GRAPH = '_vpr_graph'
"""A hidden topic that carries nothing. Each of the graph's nodes is known by its publisher."""

DESCRIPTIONS = {
    IMAGE: 'the camera, raw or compressed',
    CAMERA_INFO: "the camera's calibration; by default beside its images",
    GROUND_TRUTH: 'true poses, if there are any',
    ODOMETRY: 'odometry, if there is any',
    TF: "the robot's transforms; /tf serves while it has had no publisher",
    TF_STATIC: "the robot's static transforms",
    AMCL_POSE: "the other localiser's estimate",
    POSE: 'the trusted estimate for each frame',
    MEASUREMENT: 'verified poses, each from one image',
    INITIAL_POSE: 'poses that reset the other localiser',
    NAVIGATION: "the navigator's state",
    PLACES: "the map's places",
    PATH: 'the recent poses',
    STATE: "the localizer's state, as text for RViz",
    MATCHES: "the viewer's picture",
    HYPOTHESES: "the prefix of the techniques' shortlists",
    FUSED: 'the fused shortlist',
    CANDIDATES: 'the places to verify each frame against',
    VERIFICATION: 'what geometry has found in a frame',
    SELECTION: "the selector's answer to each frame",
    STATISTICS: "the run's figures",
    OUTCOME: "each frame's right places",
    GATED_IMAGE: 'the frames that the gate lets through',
    FRAME_REQUESTS: 'the request for each of those frames',
    ALL_REQUESTS: 'those requests, and those of the frames that odometry carries',
    PLAN: "the cascade's plan for the next frames",
    EKF_ODOMETRY: 'odometry for the EKF, from its first fix on',
    EKF_ESTIMATE: "the EKF's estimate",
    DIAGNOSTICS: "the nodes' health",
    RELOCALIZE: 'the service that sends an initial pose',
    FINISH: 'the service that finishes the run',
}
"""Every topic and service. The launch files have an argument to remap each."""


def latched(depth: int = 1) -> QoSProfile:
    """Give the profile of a topic whose latest messages also reach late joiners."""
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def stream(depth: int = 32, *, lossless: bool = False) -> QoSProfile:
    """Give the profile of a per-frame topic. Latching means that slow discovery loses nothing."""
    return latched(depth) if lossless else QoSProfile(depth=depth)
