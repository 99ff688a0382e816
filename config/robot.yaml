# Parameters for the launch files of a robot. Copy this file and pass it as params_file:=.
# A launch argument that is given wins over the file. docs/nodes.md lists every parameter.
/**:
  ros__parameters:
    # Seconds to wait for a frame's answers. A technique that takes longer is done without.
    deadline: 2.0
    # Metres within which a place is right. Left out, it is two of the map's place spacings.
    # radius: 5.0

    # While the pose is sure, carry it by odometry and confirm it by the cheapest means.
    cascade: true
    # The share of one core that the whole graph may take; 0 for no limit.
    cpu_budget: 0.0

    # --- Technique nodes
    # Set false to let a lifecycle manager configure and activate them.
    autostart: true
    threads: 1

    # --- Selector
    # fused_recall, mape, or complementarity (which needs a primary technique).
    criterion: fused_recall
    max_techniques: 2
    # Seconds of one core a frame that the selected techniques may take; 0 for no limit.
    latency_budget: 0.0
    # Let unselected techniques sleep even while there is no pose. They wake for a short trial
    # after this many frames.
    sleep: false
    trial_period: 100
    # No pose is published for a fix that is less likely than this to be right.
    min_confidence: 0.96
    # Send AMCL one initialpose when it keeps disagreeing with trusted fixes.
    relocalize_when_lost: false

    # --- Evaluator
    # Truth is not interpolated across a longer gap, in seconds.
    max_gap: 1.0
    # Frames in the recent figures.
    window: 200
    # With run:=, megabytes beyond which the log loses its oldest frames. The statistics keep them.
    max_log_size: 4000.0
