"""A stand-in for Earth Engine on a loopback port, for the real client to talk to.

It shares no code with gee_forest, or their agreement would prove nothing.
"""
