# Parameters for replay.launch.py. With these, its figures are those of vpr replay.
/**:
  ros__parameters:
    # Every technique answers every frame, so that all of them are measured.
    sleep: false
    # Only with rate:=. A lossless replay has no deadline.
    deadline: 2.0
    criterion: fused_recall
    max_techniques: 2
    # With selection:=, confirm that choice instead of learning on from it.
    frozen: true
