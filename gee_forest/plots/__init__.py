"""Plot files, and the tables and layers that they come in."""
