import socket
import time


def wait_until(condition, timeout=90, describe=None, interval=0.1):
    """The deadline only ends a test that has failed: nothing here measures speed."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"never happened: {describe() if describe else condition}")
        time.sleep(interval)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
