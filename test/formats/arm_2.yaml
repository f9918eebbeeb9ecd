format_version: 2
drive: displacement
friction: 0.12
sections:
- length: 0.16
  radius: 0.0009
  youngs_modulus: 55000000000.0
  shear_modulus: 21000000000.0
  mass: 0.02
  inner_radius: 0.0004
  disks: 5
  rest_curvature: [0.2, 0.0]
- {length: 0.14, radius: 0.0007, youngs_modulus: 55000000000.0, shear_modulus: 21000000000.0,
  mass: 0.012, end_radius: 0.0005, damping: 0.0001}
gravity: [1.0, -2.0, 9.5]
tendons:
- offset: 0.009
  angle_deg: 0.0
  max_tension: 40.0
  ends_at: 0.16
  stiffness: 5000.0
  pull_range: [-0.008, 0.01]
- offset: 0.009
  angle_deg: 120.0
  max_tension: 40.0
  ends_at: 0.16
  stiffness: 5000.0
  pull_range: [-0.008, 0.01]
  pull_offset: 0.0002
  pull_scale: 1.01
- offset: 0.009
  angle_deg: 240.0
  max_tension: 40.0
  ends_at: 0.16
  stiffness: 5000.0
  pull_range: [-0.008, 0.01]
  pull_offset: 0.0004
  pull_scale: 1.02
- offset: 0.009
  angle_deg: 60.0
  max_tension: 40.0
  end_offset: 0.006
  stiffness: 3000.0
  pull_range: [-0.012, 0.014]
  pull_offset: 0.0006000000000000001
  pull_scale: 1.03
- offset: 0.009
  angle_deg: 180.0
  max_tension: 40.0
  end_offset: 0.006
  stiffness: 3000.0
  pull_range: [-0.012, 0.014]
  pull_offset: 0.0008
  pull_scale: 1.04
- offset: 0.009
  angle_deg: 300.0
  max_tension: 40.0
  end_offset: 0.006
  stiffness: 3000.0
  pull_range: [-0.012, 0.014]
  pull_offset: 0.001
  pull_scale: 1.05
damping: 0.0003
drag: 0.02
payload: 0.002
markers:
- {arc_length: 0.08}
- arc_length: 0.16
  offset: [0.004, 0.0, 0.0]
- {arc_length: 0.23}
- {arc_length: 0.3}
