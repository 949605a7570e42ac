"""From a model's name to a running server."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from srframe.errors import InputError
from srframe.llm.embedded.support import require_support
from srframe.llm.settings import KEY_VARIABLE

if TYPE_CHECKING:
    from srframe.llm.embedded.server import ChatServer

# Weights come as safetensors only: the other formats are pickles, which run code.
FILES = ["*.json", "model*.safetensors", "merges.txt", "tokenizer.model", "*.jinja"]
CONFIGURATION = ["config.json", "tokenizer_config.json", "chat_template.*"]
BAR_WIDTH = 20


def open_server(
    model: str,
    notify: Callable[[str], None],
    device: str = "cpu",
    precision: str = "auto",
    threads: int | None = None,
    port: int = 0,
) -> "ChatServer":
    """Fetch and load a model, and bind its server's port."""
    folder = model_folder(model, notify)
    notify(f"Loading the language model {model}.")
    import torch
    import transformers

    from srframe.llm.embedded.model import PackedModel
    from srframe.llm.embedded.sampler import Sampler
    from srframe.llm.embedded.server import ChatServer

    transformers.utils.logging.disable_progress_bar()
    if threads:
        torch.set_num_threads(threads)
    try:
        sampler = Sampler(PackedModel(folder, device, precision))
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the model {model}: {_first_line(error)}") from error
    return ChatServer(sampler, model, port, os.environ.get(KEY_VARIABLE, "").strip())


def model_folder(model: str, notify: Callable[[str], None]) -> Path:
    """A folder as it is, or a hub model from the cache, downloaded if it is not all there."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    try:
        folder = Path(snapshot_download(model, allow_patterns=FILES, local_files_only=True))
        if any(folder.glob("model*.safetensors")):
            return folder
    except (OSError, ValueError):
        pass
    try:
        files = snapshot_download(model, allow_patterns=FILES, dry_run=True, tqdm_class=_bar())
        require_support(
            Path(snapshot_download(model, allow_patterns=CONFIGURATION, tqdm_class=_bar()))
        )
        if not any(file.filename.endswith(".safetensors") for file in files):
            raise InputError(f"{model} has no safetensors weights, the only kind that is loaded.")
        size = sum(file.file_size or 0 for file in files if file.will_download)
        notify(f"Downloading {model} ({size / 1e9:.2f} GB), once only.")
        return Path(snapshot_download(model, allow_patterns=FILES, tqdm_class=_bar(size, notify)))
    except InputError:
        raise
    except Exception as error:  # The hub passes on its HTTP library's errors too.
        raise InputError(
            f"Cannot fetch the model {model!r}: {_first_line(error)} "
            "--model takes a Hugging Face name or a folder, and --llm URL uses another server."
        ) from error


def _bar(size: int = 0, notify: Callable[[str], None] = lambda text: None) -> Any:
    """A progress bar class that prints nothing, and reports every tenth of `size` bytes."""
    from tqdm import tqdm

    tenths_told = 0

    class Bar(tqdm):
        def display(self, *_: Any, **__: Any) -> None:
            nonlocal tenths_told
            if size and self.unit == "B" and (tenths := min(10 * self.n // size, 10)) > tenths_told:
                tenths_told = tenths
                bar = ("#" * int(BAR_WIDTH * tenths / 10)).ljust(BAR_WIDTH, "-")
                notify(f"[{bar}] {self.n / 1e9:.2f} of {size / 1e9:.2f} GB")

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"disable": False, "leave": False})

    return Bar


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
