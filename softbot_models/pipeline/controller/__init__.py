"""What tip_controller decides."""
