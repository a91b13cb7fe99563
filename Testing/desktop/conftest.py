"""These tests need the desktop application: make test-desktop SLICER=<launcher>"""

import sys

if "PythonQt" in sys.modules:
    from Testing.gui.conftest import app, logic, panel, user  # noqa: F401
else:
    collect_ignore_glob = ["test_*.py"]
