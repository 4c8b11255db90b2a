"""Every call that only POSIX systems have. A port to another system starts here."""

import fcntl


def try_lock(descriptor: int) -> bool:
    """Lock an open file for this process. The system releases it when the process dies, however it dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
