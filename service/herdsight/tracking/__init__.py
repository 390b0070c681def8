"""The frame pipeline: detection scheduling, tracking, crop selection and tracklets."""
