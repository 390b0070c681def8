"""Image decoding, preprocessing, augmentation and motion detection."""
