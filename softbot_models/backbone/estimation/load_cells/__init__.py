"""Drift, touches and faults from the tendons' load cells, which the filter does not take."""
