"""Re-identification: projection, index, re-ranking, calibration and open-set classification."""
