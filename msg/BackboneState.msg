# The predicted backbone at the stamp of one input. What a model cannot give is an empty array.

uint8 MODE_SETTLING=0      # free running, so soon after a reset that motion from before it may be missing
uint8 MODE_FREE_RUNNING=1  # from inputs alone
uint8 MODE_CORRECTED=2     # from inputs and recent markers or other sensors

std_msgs/Header header    # the input's stamp; the base frame, or the recording's for a model fitted from data alone
string model_id           # digest of the model that gave this state
uint32 reset_count        # count of the predictor's restarts from rest
uint8 mode                # one of MODE_*
bool in_range             # true while inputs and state lie in the model's range
float64[] arc_lengths     # m along the backbone, one for each point, base to tip
float64[] positions       # m in header.frame_id: x, y, z of each point
float64[] orientations    # unit quaternions from section to header.frame_id: x, y, z, w of each point
float64[] velocities      # m/s in header.frame_id: x, y, z of each point
float64[] inputs          # N (or the recording's unit), applied from this stamp on
float64[] state           # the model's state vector, in its own units, for its services
float64[] tip_covariance  # m^2 in header.frame_id: 3 x 3, row by row
