"""The child of `EmbeddedServer`. It reports in JSON lines, and lives until its input closes."""

import json
import os
import sys
import threading

from srframe.errors import InputError
from srframe.llm.embedded.launch import open_server
from srframe.processes import take_pipes


def main() -> None:
    requests, reports = take_pipes()

    def report(**fields: str) -> None:
        reports.write(json.dumps(fields).encode() + b"\n")
        reports.flush()

    def exit_with_parent() -> None:
        os.read(requests.fileno(), 1)
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    try:
        server = open_server(notify=lambda text: report(notice=text), **json.loads(sys.argv[1]))
    except InputError as error:
        report(error=str(error))
    else:
        report(url=server.url)
        server.run()


if __name__ == "__main__":
    main()
