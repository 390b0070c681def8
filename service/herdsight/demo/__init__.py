"""The generated farm of `herdsight demo`."""
