"""The error-state Kalman filter, with its outlier gate, adaptive noise and test for a force."""
