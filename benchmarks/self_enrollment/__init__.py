"""How well a herd enrolls itself: `faces`, `scale` and `barn`."""
