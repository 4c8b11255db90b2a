"""Taking a call as it was plainly meant: in another agent's words, or with a value of the wrong type. No I/O.

    Read {"file_path": "a.py", "offset": "10", "limit": 5}   runs as   read {"path": "a.py", "start": 10, "end": 14}

None of this is declared, so it costs no tokens. What could mean two things is refused, with the cause.
"""
