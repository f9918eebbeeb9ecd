# A force on the simulated arm. It replaces the last one, and a zero force or duration ends that.

geometry_msgs/Vector3 force  # N in the base frame
float64 arc_length           # m along the backbone, at which the force acts
float64 duration             # s for which it acts from its receipt, at most 60
