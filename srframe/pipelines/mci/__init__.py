"""Machine Collective Intelligence: agents of a language model revise equations together."""
