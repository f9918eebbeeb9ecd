format_version: 1
length: 0.4
radius: 0.0009
youngs_modulus: 200.0e+9
shear_modulus: 77.0e+9
mass: 0.03
damping: 4.0e-4
drag: 0.02
payload: 0.008
gravity: [-6.0, 2.0, 7.5]
tendons:
  - {offset: 0.012, angle_deg: 10, max_tension: 32}
  - {offset: 0.014, angle_deg: 125, max_tension: 33}
  - {offset: 0.010, angle_deg: 250, max_tension: 34}
