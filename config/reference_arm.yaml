# The reference arm. Copy this file to describe your own; docs/arm.md explains each key.
format_version: 1
length: 0.5                      # m, along base +z
radius: 0.001                    # m, of the solid round backbone
youngs_modulus: 207.0e+9         # Pa
shear_modulus: 79.615384615e+9   # Pa
mass: 0.034                      # kg, backbone and disks, spread evenly
damping: 5.0e-4                  # N m^2 s: moment per rate of curvature and of twist
drag: 0.01                       # kg/m^2: force per length, per speed squared
payload: 0.0                     # kg, a point mass at the tip
gravity: [-9.81, 0.0, 0.0]       # m/s^2 in the base frame: mounted level
tendons:                         # offset in m; angle from +x towards +y; tension in N
  - {offset: 0.015, angle_deg: 0, max_tension: 35}
  - {offset: 0.015, angle_deg: 120, max_tension: 35}
  - {offset: 0.015, angle_deg: 240, max_tension: 35}
