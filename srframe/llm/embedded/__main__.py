"""The child of `EmbeddedServer`. It reports in JSON lines, and lives until its input closes."""

import json
import os
import sys
import threading

from srframe.errors import InputError
from srframe.llm.embedded.launch import open_server


def main() -> None:
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What libraries print goes to the log.

    def report(**fields: str) -> None:
        print(json.dumps(fields), file=reports)

    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        server = open_server(notify=lambda text: report(notice=text), **json.loads(sys.argv[1]))
    except InputError as error:
        report(error=str(error))
    else:
        report(url=server.url)
        server.run()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    main()
