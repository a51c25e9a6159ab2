"""`update`: the saved model applied to every period that is due."""

from gee_forest.study.update.run import Update, update

__all__ = ["Update", "update"]
