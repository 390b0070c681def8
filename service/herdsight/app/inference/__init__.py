"""The loaded models and the threads that run them."""
