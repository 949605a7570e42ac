"""LLM-SR (Shojaee et al., 2024): a language model improves on equations kept in islands."""
