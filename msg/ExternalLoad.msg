# What acts on the arm from outside, as its sensors show it. NaN stands for what is not known.

uint8 CAUSE_NONE=0     # the sensors agree with the model, or there are none
uint8 CAUSE_UNKNOWN=1  # they disagree, and it cannot tell why
uint8 CAUSE_TOUCH=2    # a force at one place
uint8 CAUSE_PAYLOAD=3  # a mass at the tip
uint8 CAUSE_TENDON=4   # a tendon does not pull as its input says: it snapped, or its sensor is wrong
uint8 CAUSE_MARKERS=5  # markers or other sensors are wrong or lost, or fit no shape of the arm

std_msgs/Header header        # the stamp and the frame of the backbone_state that follows it
bool watched                  # true while there are recent measurements, from which a touch would be seen
bool touched                  # true while something acts on the arm that the model lacks, or did when last watched
uint8 cause                   # the likeliest one, of CAUSE_*
int32 tendon                  # from 0, with CAUSE_TENDON; else -1
geometry_msgs/Vector3 force   # N on the arm, in header.frame_id
float64[9] force_covariance   # N^2 in header.frame_id: 3 x 3, row by row
float64 arc_length            # m along the backbone, at which the force acts
float64 arc_length_deviation  # m, its standard deviation
geometry_msgs/Point point     # m in header.frame_id, at which the force acts
float64 least_force           # N across the rod at its tip: the least that would be seen now
float64 payload               # kg beyond the known payload, with CAUSE_PAYLOAD
float64 disagreement          # m RMS, of the markers from where the model would put them
string message                # the same in words, with what to check
