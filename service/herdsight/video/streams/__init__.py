"""Live cameras as a source of frames, in one process or shared between several."""
