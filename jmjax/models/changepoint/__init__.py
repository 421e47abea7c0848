"""The random change point joint model (Jacqmin-Gadda, Commenges and Dartigues, 2006)."""

from jmjax.models.changepoint.description import ChangePointModel

__all__ = ["ChangePointModel"]
