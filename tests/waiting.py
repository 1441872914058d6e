import sys
import time


def wait_until(condition, describe=lambda: "the condition never held", timeout=60):
    """Returns the condition's value. Qt's events go on meanwhile, if there is an application."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, describe()
        qt = sys.modules.get("PySide6.QtCore")
        if qt and qt.QCoreApplication.instance():
            qt.QCoreApplication.processEvents()
        time.sleep(0.005)
    return value
