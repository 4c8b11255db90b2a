"""`python pdf_worker.py SECONDS FILE FIRST LAST` prints the text of a PDF's pages, as JSON Lines.

The first line is {"pages": N}, and each further one {"text": …}, null for a page that cannot be read. A line with
"problem" says why the file cannot be opened. This is a process of its own because a damaged PDF can keep the parser
busy without end, and only a process can be killed.
"""

import faulthandler
import json
import logging
import sys


def _say(**message: object) -> None:
    print(json.dumps(message), flush=True)


def _main(seconds: str, path: str, first: str, last: str) -> None:
    faulthandler.dump_traceback_later(float(seconds), exit=True)  # Ends even if its parent was killed.
    logging.disable()
    import pypdf

    try:
        reader = pypdf.PdfReader(path)
        if reader.is_encrypted and not reader.decrypt(""):  # Many are encrypted only to forbid copying or printing.
            _say(problem="it is encrypted, and needs a password")
            return
        total = len(reader.pages)
    except Exception as error:  # pypdf has no one class for a file that it cannot read.
        _say(problem=f"it is truncated or damaged ({str(error)[:200] or type(error).__name__})")
        return
    _say(pages=total)
    for index in range(int(first) - 1, min(int(last), total)):
        try:
            text = reader.pages[index].extract_text()
        except Exception:
            text = None
        _say(text=text)


if __name__ == "__main__":
    _main(*sys.argv[1:])
