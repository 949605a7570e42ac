"""The time of one retrieval, query embedding included, in a large base."""

import argparse
import itertools
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from srframe.knowledge import Embedder, KnowledgeIndex, load_entries, locate
from srframe.knowledge.files import VERSION, to_toml

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--entries", type=int, default=10_000)
count = parser.parse_args().entries

torch.set_num_threads(1)
shipped = load_entries(locate("general"))
copies = (
    entry.model_copy(update={"target": f"{entry.target}_{number}"})
    for number in itertools.count()
    for entry in shipped
)


def timed(label, work):
    start = time.process_time()
    result = work()
    print(f"{label}: {time.process_time() - start:.2f} s of CPU", flush=True)
    return result


with tempfile.TemporaryDirectory() as folder:
    embedder = timed("loading the model", Embedder)
    os.environ["XDG_CACHE_HOME"] = folder
    path = Path(folder) / "large.toml"
    path.write_text(f"version = {VERSION}\n" + to_toml(itertools.islice(copies, count)), "utf-8")
    entries = timed(f"reading and checking {count:,} entries", lambda: load_entries([path]))
    timed("building the index", lambda: KnowledgeIndex(entries, embedder, folder))
    index = timed("opening it from the cache", lambda: KnowledgeIndex(entries, embedder, folder))
    milliseconds = []
    for entry in shipped:
        start = time.process_time()
        index.search(f"{entry.key[0].meaning}, for {entry.meaning}", 3)
        milliseconds.append(1000 * (time.process_time() - start))
    middle, high = np.percentile(milliseconds, [50, 95])
    print(f"one retrieval: median {middle:.1f} ms of CPU, 95th percentile {high:.1f} ms")
