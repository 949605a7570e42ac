"""Operon, gplearn, PhySO and a neural network as srframe pipelines."""
