"""A real model behind the OpenAI protocol, in a process of its own."""
