"""Evaluation protocols and reports, on the service's own matching and calibration."""
