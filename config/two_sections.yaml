# An example of arm format 2; docs/arm.md explains each key. It hangs from its base, and six motors
# pull its tendons in: the inputs are metres. Run it with `softbot demo --arm two_sections`.
format_version: 2
drive: displacement
gravity: [0.0, 0.0, 9.81]        # m/s^2 in the base frame: along the backbone
damping: 4.0e-4                  # N m^2 s
drag: 0.01                       # kg/m^2
friction: 0.12                   # of the tendons in the disks' holes
payload: 0.005                   # kg at the tip
sections:                        # a nitinol tube, then a thinner wire; mass includes the disks
  - {length: 0.24, radius: 0.0011, inner_radius: 0.0006, youngs_modulus: 55.0e+9, shear_modulus: 21.0e+9, mass: 0.036, disks: 8}
  - {length: 0.18, radius: 0.0008, youngs_modulus: 55.0e+9, shear_modulus: 21.0e+9, mass: 0.02, disks: 6}
tendons:                         # three end with the first section; stiffness in N/m, pull_range in m
  - {offset: 0.014, angle_deg: 0, ends_at: 0.24, stiffness: 5000, pull_range: [-0.018, 0.022], max_tension: 50}
  - {offset: 0.014, angle_deg: 120, ends_at: 0.24, stiffness: 5000, pull_range: [-0.018, 0.022], max_tension: 50}
  - {offset: 0.014, angle_deg: 240, ends_at: 0.24, stiffness: 5000, pull_range: [-0.018, 0.022], max_tension: 50}
  - {offset: 0.011, angle_deg: 40, stiffness: 3500, pull_range: [-0.028, 0.032], max_tension: 30}
  - {offset: 0.011, angle_deg: 160, stiffness: 3500, pull_range: [-0.028, 0.032], max_tension: 30}
  - {offset: 0.011, angle_deg: 280, stiffness: 3500, pull_range: [-0.028, 0.032], max_tension: 30}
markers:                         # on the rims of three disks, and at the tip
  - {arc_length: 0.12, offset: [0.018, 0.0, 0.0]}
  - {arc_length: 0.24, offset: [0.0, 0.018, 0.0]}
  - {arc_length: 0.33, offset: [-0.015, 0.0, 0.0]}
  - {arc_length: 0.42}
