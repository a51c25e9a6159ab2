"""The guard is tried with audit events alone, so a broken guard still sends nothing."""

import subprocess
import sys

import pytest


def test_outside_addresses_are_refused():
    sys.audit("socket.connect", None, ("127.0.0.1", 80))
    with pytest.raises(RuntimeError, match="may not contact"):
        sys.audit("socket.connect", None, ("outside.invalid", 80))


def test_subprocesses_refuse_them_too():
    code = "import sys; sys.audit('socket.getaddrinfo', 'outside.invalid', 80, 0, 0, 0)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "may not contact outside.invalid" in result.stderr
