# The parameters of `softbot demo` and demo.launch.py. docs/reference.md lists all there are.
/**/arm_simulator:
  ros__parameters:
    marker_count: 10
    use_arm_markers: false  # so that the last marker is the tip
    load_cell_rate: 50      # Hz; these four are for `softbot demo --sensors`
    load_cell_noise: 0.02   # N
    imu_rate: 50            # Hz
    imu_noise: 0.005        # rad

/**/backbone_predictor:
  ros__parameters:
    use_markers: false  # so that the error shown is that of a prediction from inputs alone

/**/contact_monitor:
  ros__parameters:
    latch_stiffness: 400000.0  # N/m
    force_limit: 100.0         # N
    start_at_rest: true        # as the simulated arm does
