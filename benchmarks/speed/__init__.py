"""The paper's pipeline written plainly, Ultralytics' export, and herdsight, on the same frames."""
