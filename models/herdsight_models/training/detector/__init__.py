"""Training, pseudo-labeling and export of YOLOv5s detectors."""
