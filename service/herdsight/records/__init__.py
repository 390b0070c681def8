"""The herd's records on their way in from other programs, and out to them."""
