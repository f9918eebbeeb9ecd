# What an impact would do now. This is not a certified safety signal.
# Stop means hold the present tensions, never release them. Treat silence as stop.
# A number that is not known is NaN.

uint8 OK=0     # the levels are those of diagnostic_msgs/DiagnosticStatus
uint8 WARN=1
uint8 ERROR=2
uint8 STALE=3

uint8 REASON_NONE=0
uint8 REASON_NEAR_LIMIT=1      # the force reached the warning fraction of the limit
uint8 REASON_OVER_LIMIT=2      # the force reached the limit
uint8 REASON_HELD=3            # an earlier ERROR is held until ~/reset
uint8 REASON_OUT_OF_RANGE=4    # the model is outside its range
uint8 REASON_PAST_PLATE=5      # the predicted shape passes through the plate
uint8 REASON_RESTARTED=6       # the predictor started anew, so the forces may lack the arm's motion
uint8 REASON_PLATE_FRAME=7     # a transform for the plate's pose is missing, so the plate may be anywhere
uint8 REASON_NO_INPUT=10       # nothing has arrived yet
uint8 REASON_OLD_INPUT=11      # the latest input is too old on the node's clock
uint8 REASON_FUTURE_INPUT=12   # the input is stamped too far ahead of the node's clock
uint8 REASON_INVALID_INPUT=13  # the input is not finite, or has the wrong size
uint8 REASON_WRONG_MODEL=14    # the state comes from another model
uint8 REASON_NO_CARRIER=15     # a configured carrier is silent, or its twist is not valid
uint8 REASON_WATCHDOG=16       # nothing has arrived for too long on the wall clock
uint8 REASON_NO_MASS=17        # neither the model nor a parameter gives the arm's mass
uint8 REASON_RESTARTING=18     # the predictor keeps restarting
uint8 REASON_CARRIER_FRAME=19  # a transform for the carrier's twist is missing
uint8 REASON_TOUCH=20          # the sensors show a force from outside
uint8 REASON_PAYLOAD=21        # the sensors show a mass at the tip that the predictor was not told of
uint8 REASON_TENDON_FAULT=22   # a tendon does not pull as its input says
uint8 REASON_MARKERS=23        # markers or other sensors are wrong or lost, so a touch would not be seen
uint8 REASON_UNEXPLAINED=24    # sensors and model disagree, and nothing explains it
uint8 REASON_NO_LOAD=25        # the state's external_load is missing, so a touch may go unreported

std_msgs/Header header   # the stamp and frame of the state that was judged
uint8 level 3            # OK, WARN, ERROR or STALE
uint8 reason 10          # one of REASON_*
string message           # the reason, for people
float64 bound_force      # N, an upper bound on the peak force
float64 series_force     # N, the series-spring estimate, which can be far too low
float64 force_limit      # N
float64 speed_scale      # 0 to 1: safe speed over present speed; 0 when STALE, held or after a restart
float64 kinetic_energy   # J of arm, payload and carrier, relative to the plate
float64 free_energy      # J that the present tensions can still release. With friction, both
                         # count only what the next half period can carry to the plate
float64 tip_speed        # m/s relative to the plate
float64 distance         # m from the plate to the nearest point of the arm; negative past it
float64 closing_speed    # m/s of that point towards the plate
float64 time_to_contact  # s for the first point to arrive at its present velocity; infinite if none closes
