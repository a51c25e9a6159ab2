"""Fitted models as plain data: the forms, the file format and the prediction kernels."""
