"""How far int8 moves the embedded model's choice of the next token in a formula.

python benchmarks/llm_int8.py [--model NAME]
"""

import argparse

import torch

from srframe.llm.embedded.launch import model_folder
from srframe.llm.embedded.model import PackedModel
from srframe.llm.embedded.token_tree import TokenTree
from srframe.llm.settings import DEFAULT_MODEL

QUESTION = "Write one equation for the sag d of a bridge from its load m, span s and age a."
ANSWER = "d = c0*m*s**3/(c1 + a) + c2*sqrt(m)*exp(-c3*a) + c4*s*log(1 + c5*m) - c6*a**2"


def log_chances(model):
    """For each token of the answer, the model's distribution before it."""
    tree, prompt = TokenTree(), model.encode([{"role": "user", "content": QUESTION}])
    tree.extend(tree.root, prompt + model.tokenizer.encode(ANSWER, add_special_tokens=False))
    model.read(tree)
    hidden = torch.stack([cell.hidden for cell in tree.cells[len(prompt) - 1 :]])
    return model.logits(hidden).log_softmax(1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    folder = model_folder(parser.parse_args().model, print)
    full, rounded = (log_chances(PackedModel(folder, precision=p)) for p in ("bfloat16", "int8"))
    divergence = (full.exp() * (full - rounded)).sum(1)
    same = (full.argmax(1) == rounded.argmax(1)).sum()
    print(f"KL divergence: mean {divergence.mean():.4f}, largest {divergence.max():.4f} nats")
    print(f"The likeliest token is the same at {same} of {len(full)} places")
