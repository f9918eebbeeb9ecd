"""What contact_monitor decides."""
