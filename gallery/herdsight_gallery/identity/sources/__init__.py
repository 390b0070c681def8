"""Sources of identity evidence: appearance, RFID reads and cross-camera association."""
