"""Image classification pipelines for edge devices."""
