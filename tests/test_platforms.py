"""What would break on macOS or Windows, as far as any platform can show it."""

import subprocess
import sys
import tempfile

from srframe import processes


def test_faiss_is_never_loaded_beside_torch():
    code = (
        "import sys, numpy as np; from srframe.nearest import NearestVectors\n"
        "vectors = np.eye(3, dtype='f')\n"
        "print(NearestVectors(vectors).search(vectors[2:], 1)[1], 'faiss' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[[2]] False"


def test_a_child_keeps_its_parents_pipes_from_its_libraries():
    code = (
        "import sys; from srframe.processes import take_pipes\n"
        "requests, replies = take_pipes()\n"
        "print('noise', flush=True)\n"
        "replies.write(sys.stdin.buffer.read() + requests.read().upper()); replies.flush()"
    )
    with tempfile.TemporaryFile() as log:
        assert processes.start_python(["-c", code], log).communicate(b"hi")[0] == b"HI"
