# The inputs of an arm. They hold from this stamp until the next message's.

std_msgs/Header header  # a zero stamp means the time of receipt; frame_id is not used
float64[] tensions      # N along each tendon, in the arm's order; for a model fitted from data alone, in the recording's unit
