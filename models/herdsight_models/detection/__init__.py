"""The detectors' inputs and outputs."""
