"""Refuses every address but loopback. Python loads this in each subprocess of a test."""

import ipaddress
import sys


class OutsideAddressError(RuntimeError):
    """Not an OSError, so that no library takes it for a passing fault and carries on."""


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode()
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refuse_outside_addresses(event, arguments):
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if not is_loopback(host):
        raise OutsideAddressError(f"tests may not contact {host}")


sys.addaudithook(refuse_outside_addresses)
