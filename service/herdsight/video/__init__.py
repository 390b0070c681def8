"""Stream readers, discovery, decoding, motion detection and recordings."""
