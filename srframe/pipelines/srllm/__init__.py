"""SR-LLM: formulas sampled token by token from a policy that learns, over a growing library."""
