format_version: 2
drive: tension
friction: 0.08
compression: 0.9
sections:
- {length: 0.2, radius: 0.012, youngs_modulus: 1200000.0, shear_modulus: 400000.0,
  mass: 0.09, end_radius: 0.009}
gravity: [0.0, 0.0, 9.81]
tendons:
- {offset: 0.007, angle_deg: 0.0, max_tension: 12.0}
- {offset: 0.007, angle_deg: 120.0, max_tension: 12.0}
- {offset: 0.007, angle_deg: 240.0, max_tension: 12.0}
damping: 0.0003
drag: 0.02
payload: 0.004
markers:
- arc_length: 0.07
  offset: [0.012, 0.0, 0.0]
- arc_length: 0.14
  offset: [0.0, 0.01, 0.0]
- {arc_length: 0.2}
