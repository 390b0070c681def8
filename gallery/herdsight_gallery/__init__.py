"""The herd: SQL registry, photo store, FAISS index and the naming rule."""
