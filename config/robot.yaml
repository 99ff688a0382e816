# Parameters for the launch files of a robot. Copy this file and pass it as params_file:=.
# A launch argument that is given wins over the file. docs/nodes.md lists every parameter.
/**:
  ros__parameters:
    # Seconds to wait for a frame's answers. A technique that takes longer is done without.
    deadline: 2.0
    # Metres within which a place is right. Left out, it is two of the map's place spacings.
    # radius: 5.0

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
    # Unselected techniques sleep, and wake for a short trial after this many frames.
    sleep: true
    trial_period: 100
    # No pose is published for a fix that is less likely than this to be right.
    min_confidence: 0.96
    # Send AMCL one initialpose when it keeps disagreeing with trusted fixes.
    relocalize_when_lost: false

    # --- Verifier
    # The most frames to verify in a second. With 0, it takes as many as one core allows.
    max_verification_rate: 0.0

    # --- Evaluator
    # Truth is not interpolated across a longer gap, in seconds.
    max_gap: 1.0
    # Frames in the recent figures.
    window: 200
    # With run:=, megabytes beyond which the log loses its oldest frames. The statistics keep them.
    max_log_size: 4000.0
