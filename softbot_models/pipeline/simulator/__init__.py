"""What arm_simulator decides, and the scenes and scripts that it runs."""
