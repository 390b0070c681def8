"""RTSP and HTTP camera clients."""
