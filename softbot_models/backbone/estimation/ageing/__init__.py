"""How the arm has changed since the fit, as a free run beside the filter shows it."""
