"""Training embedders with torch. The serving process never imports this package."""
